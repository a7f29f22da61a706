"""Valid models that fail on the QNN provider."""
