"""A knot at every x, where sigma and lam change with x and the noise may be correlated."""
