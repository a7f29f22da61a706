import onnxruntime as ort

options = {"ModelFormat": "mlprogram"}
session = ort.InferenceSession("model.onnx", providers=[("CoreMLExecutionProvider", options)])
