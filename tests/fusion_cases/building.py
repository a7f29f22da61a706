"""Write a small model as text, with its constants as arrays."""

import re

import numpy as np
import onnx
from support import parse

from onnxlint.facts import dtypes


def array(dtype, values):
    return np.asarray(values).astype(dtypes.numpy_type(dtype))


def ints(*values):
    return np.array(values, np.int64)


def floats(*shape, dtype="float", seed=0):
    """Between 0.5 and 2, and no two alike."""
    return array(dtype, np.random.default_rng(seed).uniform(0.5, 2, shape))


def steps(dtype, *shape):
    """Quantized values, small enough that no 8-bit kernel saturates."""
    high = 8 if "4" in dtype else 40
    return array(dtype, np.random.default_rng(1).integers(0 if dtype[0] == "u" else -high, high, shape))


def case(name, inputs, body, opset=17, outputs="y", feeds=None, **constants):
    """The types of the outputs are inferred. A plain number is a float, and unused constants are left out."""
    declared = ", ".join(f"float[] {output}" for output in outputs.split())
    ir = 8 if opset < 19 else 9 if opset < 21 else 10 if opset < 23 else 11
    domains = ["com.microsoft"] if "com.microsoft" in body else []
    model = parse(f"g ({inputs}) => ({declared}) {{ {body} }}", opset, ir, domains)
    words = set(re.findall(r"\w+", body))
    for key, value in constants.items():
        if key in words:
            stored = np.asarray(value) if hasattr(value, "dtype") else np.array(value, np.float32)
            model.graph.initializer.append(onnx.numpy_helper.from_array(stored, key))
    for output in model.graph.output:
        output.ClearField("type")
    inferred = onnx.shape_inference.infer_shapes(model).graph
    types = {info.name: info.type for info in (*inferred.output, *inferred.value_info)}
    for output in model.graph.output:
        output.type.tensor_type.elem_type = types[output.name].tensor_type.elem_type or onnx.TensorProto.FLOAT
    return f"{name} (opset {opset})", model, feeds
