"""The posterior of a sigma and a lam that change with x, and of the noise's correlation."""
