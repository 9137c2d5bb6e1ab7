"""The demo: a page, and the server behind it."""
