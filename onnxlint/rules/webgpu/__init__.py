"""Valid models that fail on the WebGPU provider."""
