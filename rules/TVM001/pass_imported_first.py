import onnxruntime as ort
from onnxruntime.providers import stvm

session = ort.InferenceSession("model.onnx", providers=["StvmExecutionProvider"])
