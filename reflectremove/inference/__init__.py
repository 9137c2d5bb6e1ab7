"""`restore`: how each kind of network reaches full size; and export."""
