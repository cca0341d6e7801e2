"""Additive and hierarchical models from a formula."""
