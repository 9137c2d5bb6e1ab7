"""Named weights, the factories, and the authors' checkpoints."""
