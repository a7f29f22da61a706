"""Valid models that the optimizer breaks."""
