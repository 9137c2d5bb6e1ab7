"""The recipe, the loop, its state and the run's folder."""
