"""The fixer embed-weights."""

import math

from onnx import TensorProto

from onnxlint.facts import Facts, dtypes
from onnxlint.fixers import BuiltInFixer, Repair
from onnxlint.model import tensors
from onnxlint.model.edit import Editor
from onnxlint.model.model import all_tensors

_EXPLANATION = """\
Store the external weights in the model file itself.

Precondition: the whole model then fits into the 2 GB that one file can hold.
"""
FIXER = BuiltInFixer("embed-weights", _EXPLANATION)

_MOST_BYTES = 2_000_000_000


def embed(facts: Facts) -> Repair | None:
    proto = facts.model.proto
    if not tensors.data_locations(facts.model):
        return None
    outside = sum(_bytes(tensor) for tensor in all_tensors(proto) if tensors.reference(tensor))
    if proto.ByteSize() + outside > _MOST_BYTES:
        return None

    def apply(editor: Editor) -> None:
        for tensor in filter(tensors.is_external, all_tensors(editor.model.proto)):
            found = tensors.reference(tensor)
            assert found
            # With no length given, ONNX Runtime reads what the tensor needs, not the rest of the file.
            tensor.raw_data = tensors.read_bytes(
                editor.model, found._replace(length=found.length or _bytes(tensor))
            )
            tensor.ClearField("external_data")
            tensor.ClearField("data_location")

    return Repair(FIXER, "embed the external weights", apply)


def _bytes(tensor: TensorProto) -> int:
    return dtypes.bytes_of(dtypes.name_of(tensor.data_type), math.prod(tensor.dims)) or 0
