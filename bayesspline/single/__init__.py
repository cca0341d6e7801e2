"""`fit`: the exact posterior of one curve."""
