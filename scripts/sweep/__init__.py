"""Search for ONNX Runtime's bugs with small generated graphs. See docs/development.md."""
