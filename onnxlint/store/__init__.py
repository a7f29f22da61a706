"""What is kept on disk: the cache, baselines and split manifests. Nothing here imports onnx."""
