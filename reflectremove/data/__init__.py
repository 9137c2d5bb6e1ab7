"""Folders of pairs, synthesis, degradations and sample streams."""
