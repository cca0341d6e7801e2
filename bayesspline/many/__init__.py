"""`fit_many`: many curves at once, in memory or with Dask."""
