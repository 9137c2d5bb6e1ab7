"""Saving, loading and publishing models as Hub-shaped folders."""
