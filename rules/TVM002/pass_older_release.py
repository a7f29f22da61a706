# flags: --ort 1.20
import onnxruntime

providers = ["CPUExecutionProvider"]
providers.insert(0, "TvmExecutionProvider")
session = onnxruntime.InferenceSession("model.onnx", None, providers)
