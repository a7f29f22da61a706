import onnxruntime

providers = ["CPUExecutionProvider"]
providers.insert(0, "TvmExecutionProvider")
session = onnxruntime.InferenceSession("model.onnx", None, providers)
