import onnxruntime as ort

options = ort.SessionOptions()
options.register_custom_ops_library("ops.so")
session = ort.InferenceSession("model.onnx", providers=["CPUExecutionProvider"])
