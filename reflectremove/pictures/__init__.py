"""Files and arrays, in and out, with their metadata."""
