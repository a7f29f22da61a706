"""The CoreML provider."""
