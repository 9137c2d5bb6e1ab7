"""The unified label, and the losses."""
