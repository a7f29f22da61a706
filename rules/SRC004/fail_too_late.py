import onnxruntime as ort
import onnxruntime_qnn as qnn

devices = ort.get_ep_devices()
ort.register_execution_provider_library("QNNExecutionProvider", qnn.get_library_path())
