import onnxruntime as ort

PROVIDERS = ["StvmExecutionProvider"]
session = ort.InferenceSession("model.onnx", providers=PROVIDERS)
