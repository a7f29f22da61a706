"""What a Python file does with ONNX Runtime, read from its text. It is never run."""
