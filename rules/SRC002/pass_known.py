import onnxruntime as ort

session = ort.InferenceSession("model.onnx", providers=[("CUDAExecutionProvider", {"device_id": 0})])
