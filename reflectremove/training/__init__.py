"""Labels, losses, data, the training loop and scores."""
