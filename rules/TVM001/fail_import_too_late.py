from onnxruntime import InferenceSession as Session


def load(path):
    return Session(path, providers=[("StvmExecutionProvider", {"target": "llvm"})])


session = load("model.onnx")
import onnxruntime.providers.stvm
