"""The jobs: each takes a model and its settings, and returns a report."""
