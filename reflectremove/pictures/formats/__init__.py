"""One module to a format, each with `decode(bytes)` and `encode(picture)`."""
