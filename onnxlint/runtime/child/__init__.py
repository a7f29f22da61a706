"""The worker process. It runs in any Python from 3.8 that has numpy and ONNX Runtime, without onnxlint."""
