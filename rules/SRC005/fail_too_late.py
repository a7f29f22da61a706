import onnxruntime as ort

options = ort.SessionOptions()
session = ort.InferenceSession("model.onnx", options)
options.register_custom_ops_library("ops.so")
