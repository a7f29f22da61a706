import onnxruntime as ort
import onnxruntime_qnn as qnn

session = ort.InferenceSession("model.onnx", providers=["QNNExecutionProvider"])
