"""Gaussian coefficients in several blocks, each with its own prior."""
