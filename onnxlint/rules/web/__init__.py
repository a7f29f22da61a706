"""The rules for onnxruntime-web, in a browser or under Node."""
