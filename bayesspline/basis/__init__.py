"""Bases, their knots and penalties, and the reproducing kernel."""
