"""GFRRN."""
