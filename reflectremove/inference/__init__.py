"""Restoring real pictures: files, sizes, tiles and export."""
