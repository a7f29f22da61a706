"""The fixer substitute-types."""

from onnx import TensorProto

from onnxlint.facts import Facts, dtypes
from onnxlint.findings import Safety
from onnxlint.fixers import BuiltInFixer, Repair
from onnxlint.model import tensors
from onnxlint.model.edit import Editor
from onnxlint.model.graph import Node
from onnxlint.model.model import all_tensors
from onnxlint.text import listing, quote

_EXPLANATION = """\
Replace an element type in the whole model, for a build that is compiled without it.

Double becomes float, which has 7 digits and not 16. A 16-bit integer becomes int32, so that a result no
longer wraps around. Inputs and outputs of that type change with it. It needs `--unsafe-fixes`.

Precondition: every constant fits the new type, and no node depends on the width of the old one, as a shift
or a quantization does.
"""
FIXER = BuiltInFixer("substitute-types", _EXPLANATION)

SUBSTITUTES = {"double": "float", "int16": "int32", "uint16": "int32"}
_TYPE_ATTRIBUTES = ("to", "dtype", "output_dtype", "output_datatype", "stash_type")
_BOUND_TO_WIDTH = ("BitShift", "BitCast", "BitwiseNot", "QuantizeLinear", "DequantizeLinear")
_LARGEST_FLOAT = 3.4e38


def substitute(facts: Facts, old: str) -> Repair | None:
    new, number = SUBSTITUTES[old], dtypes.number_of(old)
    nodes = [node for node in facts.nodes if old in map(facts.types.dtype, (*node.inputs, *node.outputs))]
    if any(node.op_type in _BOUND_TO_WIDTH or _wraps_on_purpose(facts, node, old) for node in nodes):
        return None
    constants = [tensor for tensor in all_tensors(facts.model.proto) if tensor.data_type == number]
    if not all(_fits(facts, tensor) for tensor in constants):
        return None

    def apply(editor: Editor) -> None:
        for tensor in constants:
            array = tensors.to_array(facts.model, tensor)
            assert array is not None
            tensors.overwrite(tensor, array.astype(dtypes.numpy_type(new)))
        for node in facts.nodes:
            for name in _TYPE_ATTRIBUTES:
                if node.attribute(name) == number:
                    editor.set_attribute(node, name, dtypes.number_of(new))
        for scope in facts.graph.scopes():
            for info in (*scope.proto.input, *scope.proto.output, *scope.proto.value_info):
                if not isinstance(info, str) and info.type.tensor_type.elem_type == number:
                    info.type.tensor_type.elem_type = dtypes.number_of(new)

    summary = f"use {new} in place of {old} throughout"
    interface = [*(v for v in facts.graph.inputs if v.initializer is None), *facts.graph.outputs]
    if changed := [quote(value.name) for value in interface if facts.types.dtype(value) == old]:
        summary += f", also for {listing(changed)}"
    return Repair(FIXER, summary, apply, safety=Safety.UNSAFE)


def _wraps_on_purpose(facts: Facts, node: Node, old: str) -> bool:
    """A Cast to a narrower integer cuts bits off."""
    source = facts.types.dtype(node.input(0))
    if not node.is_op("Cast", "CastLike") or old not in dtypes.INTEGERS or source not in dtypes.INTEGERS:
        return False
    low, high = dtypes.INTEGERS[old]
    known = facts.ranges.of(node.input(0))
    return facts.types.dtype(node.output()) == old and not low <= known.low <= known.high <= high


def _fits(facts: Facts, tensor: TensorProto) -> bool:
    array = tensors.to_array(facts.model, tensor)
    if array is None:
        return False
    sizes = abs(array.astype(float))
    return not ((sizes > _LARGEST_FLOAT) & (sizes < float("inf"))).any()
