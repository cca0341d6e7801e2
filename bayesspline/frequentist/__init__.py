"""The classical side: the bare formula, cross-validation, comparisons and sampling theory."""
