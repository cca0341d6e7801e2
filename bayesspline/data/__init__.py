"""The user's columns and arguments, turned into clean, checked arrays."""
