"""A curve in a basis, in its Demmler-Reinsch form."""
