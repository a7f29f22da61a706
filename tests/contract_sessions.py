"""Run many small models in the ONNX Runtime of this Python, and print a line for each.

It is a program of its own, since a broken node may crash the process, and other releases have other Pythons.
"""

import pickle
import sys

import numpy as np
import onnxruntime


def outcome(model, feeds):
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    options.intra_op_num_threads = 1
    arrays = {name: np.frombuffer(data, dtype).reshape(shape) for name, (data, dtype, shape) in feeds.items()}
    try:
        onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"]).run(None, arrays)
    except Exception as error:
        return "fails " + " ".join(str(error).split())
    return "runs"


if __name__ == "__main__":
    onnxruntime.set_default_logger_severity(4)
    for model, feeds in pickle.load(sys.stdin.buffer):
        print("outcome", outcome(model, feeds), flush=True)
