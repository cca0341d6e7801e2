"""The smoothing parameter: its priors, its posterior, and criteria that choose it."""
