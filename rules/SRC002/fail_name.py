import onnxruntime as ort

session = ort.InferenceSession("model.onnx", providers=[("CUDAExecutionProvider", {"deviceid": 0})])
