"""Real ONNX Runtime sessions. They run only in a child process, which may crash or hang."""
