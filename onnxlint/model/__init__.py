"""Reading, indexing and saving models. Large weights stay on disk."""
