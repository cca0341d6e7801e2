"""A knot at every x, by filtering."""
