"""Values that the file spells out: initializers and Constant nodes."""

import math

import numpy as np
from onnx import TensorProto, numpy_helper

from onnxlint.model import tensors
from onnxlint.model.graph import Node, Value
from onnxlint.model.model import Model
from onnxlint.model.tensors import Array

SMALL = 4096
"""The most elements that inference reads or computes; shapes and indices have far fewer."""


class Constants:
    def __init__(self, model: Model) -> None:
        self._model = model
        # From IR version 4, a caller may feed another value for an initializer that is also an input.
        self._inputs_override = model.proto.ir_version >= 4

    def tensor(self, value: Value | None) -> TensorProto | None:
        """The constant behind a value, also through the calls of local functions."""
        while value and value.argument:
            value = value.argument
        if value is None:
            return None
        if value.producer:
            return _constant_node(value.producer) if value.producer.is_op("Constant") else None
        return None if value.is_input and self._inputs_override else value.initializer

    def array(self, value: Value | None, limit: float = SMALL) -> Array | None:
        """Its elements, if it is a constant with at most `limit` of them."""
        return self.read(self.tensor(value), limit)

    def read(self, tensor: TensorProto | None, limit: float = SMALL) -> Array | None:
        if tensor is None or math.prod(tensor.dims) > limit:
            return None
        if not tensor.data_location or math.prod(tensor.dims) > SMALL:
            return tensors.to_array(self._model, tensor)
        key, known = tensor.SerializeToString(), self._model.read_already
        if key not in known:
            known[key] = tensors.to_array(self._model, tensor)
        return known[key]


def _constant_node(node: Node) -> TensorProto | None:
    if "value" in node.attributes:
        return node.attributes["value"].t
    for name in node.attributes:
        if name.startswith(("value_float", "value_int")) and isinstance(
            node.attribute(name), int | float | list
        ):
            return numpy_helper.from_array(
                np.array(node.attribute(name), np.int64 if "int" in name else np.float32)
            )
    return None
