"""ONNX Runtime's side of the CoreML provider, as on macOS 14 (Core ML 7) or later."""
