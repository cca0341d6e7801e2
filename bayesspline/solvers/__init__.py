"""The linear algebra at fixed lam: arrays in, arrays out."""
