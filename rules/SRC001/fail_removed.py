import onnxruntime as ort

session = ort.InferenceSession("model.onnx", providers=["ROCMExecutionProvider"])
