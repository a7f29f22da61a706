"""The same node as another opset spells it. Shared by the fixers that move between opsets."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
from onnx import AttributeProto, helper

from onnxlint.facts import Facts, dtypes
from onnxlint.facts.schemas import Signature, find_signature
from onnxlint.facts.violations import attribute_kind, errors_in_form
from onnxlint.fixers.building import Builder
from onnxlint.fixers.preconditions import NotApplicable
from onnxlint.model.edit import Editor
from onnxlint.model.graph import Node, Value
from onnxlint.model.tensors import Array

REDUCTIONS = (
    *("ReduceL1", "ReduceL2", "ReduceLogSum", "ReduceLogSumExp", "ReduceMax", "ReduceMean", "ReduceMin"),
    *("ReduceProd", "ReduceSum", "ReduceSumSquare"),
)
# Attributes that became inputs: the input's position, and its type. None is the type of the data.
_MOVED: dict[str, dict[str, tuple[int, str | None]]] = {
    **{op: {"axes": (1, "int64")} for op in ("Squeeze", "Unsqueeze", *REDUCTIONS)},
    "Clip": {"min": (1, None), "max": (2, None)},
    "DFT": {"axis": (2, "int64")},
    "Dropout": {"ratio": (1, "float")},
    "Pad": {"pads": (1, "int64"), "value": (2, None)},
    "Reshape": {"shape": (1, "int64")},
    "Slice": {"starts": (1, "int64"), "ends": (2, "int64"), "axes": (3, "int64")},
    "Split": {"split": (1, "int64")},
    "TopK": {"k": (1, "int64")},
    "Upsample": {"scales": (1, "float")},
}
_OBSOLETE = ("consumed_inputs", "broadcast", "output_sequence")
# Attributes whose default is not what the op does at the opsets without them. None: no value is.
_NEUTRAL: dict[tuple[str, str], object] = {
    ("BatchNormalization", "is_test"): 1,
    ("BatchNormalization", "spatial"): 1,
    ("Dropout", "is_test"): 1,
    ("GroupNormalization", "stash_type"): None,
    ("HammingWindow", "alpha"): None,
    ("HammingWindow", "beta"): None,
    ("MeanVarianceNormalization", "epsilon"): 0.0,
    ("Resize", "coordinate_transformation_mode"): "asymmetric",
    ("Resize", "nearest_mode"): None,
    ("RoiAlign", "coordinate_transformation_mode"): "output_half_pixel",
}
_NEWEST = 999
# Attributes that later releases gave to contrib ops, each with the values that ask for nothing new.
_NEUTRAL_IN_CONTRIB: dict[str, tuple[object, ...]] = {
    **dict.fromkeys(("accuracy_level", "do_rotary", "is_packed_batching", "kv_cache_bit_width"), (0,)),
    **dict.fromkeys(("normalize_routing_weights", "qk_output", "rotary_embedding_dim"), (0,)),
    **dict.fromkeys(("rotary_interleaved", "sliding_window_cache", "softcap", "swiglu_fusion"), (0,)),
    **dict.fromkeys(("training_mode", "unidirectional", "use_sparse_mixer", "weight_prepacked"), (0,)),
    **dict.fromkeys(("k_quant_type", "v_quant_type"), ("NONE",)),
    **dict.fromkeys(("causal", "transB"), (1,)),
    **dict.fromkeys(("bits", "expert_weight_bits"), (4,)),
    "local_window_size": (-1,),
    "smooth_softmax": (0, -1),
}

Computed = Callable[[Builder], str]
"""Adds the nodes that make a value, and gives its name."""
Input = Value | Array | Computed | None


@dataclass
class Spelling:
    op_type: str
    inputs: list[Input]
    attributes: dict[str, AttributeProto]
    is_changed: bool = field(default=False, init=False)
    replacement: Computed | None = field(default=None, init=False)
    """Other nodes that make its result."""
    afterwards: Callable[[Builder, str], str] | None = field(default=None, init=False)
    """Nodes that its result passes through."""
    conditions: list[str] = field(default_factory=list, init=False)
    """What must hold for it to mean the same, each to follow "where"."""

    @classmethod
    def of(cls, node: Node) -> "Spelling":
        inputs: list[Input] = [None if v is None or v.is_omitted else v for v in node.inputs]
        return cls(node.op_type, inputs, dict(node.attributes))

    def get(self, name: str, default: Any = None) -> Any:
        attribute = self.attributes.get(name)
        value = helper.get_attribute_value(attribute) if attribute and attribute.type else default
        return value.decode(errors="replace") if isinstance(value, bytes) else value

    def set(self, name: str, value: Any) -> None:
        """None removes the attribute."""
        self.is_changed |= name in self.attributes or value is not None
        self.attributes.pop(name, None)
        if value is not None:
            self.attributes[name] = helper.make_attribute(name, value)

    def set_input(self, position: int, value: Input) -> None:
        self.is_changed = True
        self.inputs += [None] * (position + 1 - len(self.inputs))
        self.inputs[position] = value
        while self.inputs and self.inputs[-1] is None:
            self.inputs.pop()

    def input(self, position: int) -> Input:
        return self.inputs[position] if position < len(self.inputs) else None

    def replace_by(self, replacement: Computed) -> None:
        self.is_changed, self.replacement = True, replacement

    def write(self, editor: Editor, node: Node, opset: int) -> None:
        """`opset` is the one that any added nodes are spelled for."""
        if not self.is_changed:
            return
        build = Builder(editor, node)
        build.opset = opset
        if self.replacement:
            build.instead(self.replacement(build))
            return
        names = [_name_of(build, position, item) for position, item in enumerate(self.inputs)]
        attributes = [AttributeProto.FromString(a.SerializeToString()) for a in self.attributes.values()]
        editor.replace(node, self.op_type, names)
        node.proto.domain = node.domain
        node.proto.attribute.extend(attributes)
        if self.afterwards:
            build.after(0, partial(self.afterwards, build))


def _name_of(build: Builder, position: int, item: Input) -> str:
    if item is None:
        return ""
    if isinstance(item, Value):
        return item.name
    if isinstance(item, np.ndarray):
        return build.editor.constant(build.node, item, f"{build.node.name}/input{position}")
    return item(build)


def conform(facts: Facts, node: Node, spelling: Spelling, signature: Signature) -> None:
    """Move operands between attributes and inputs, and drop attributes that say nothing, until it fits."""
    if spelling.op_type == "Split" and spelling.input(1) is None and "split" not in spelling.attributes:
        _count_parts(facts, node, spelling, signature)
    for name, (position, fixed_type) in _MOVED.get(spelling.op_type, {}).items():
        given = spelling.input(position)
        if name in spelling.attributes and name not in signature.attributes and given is None:
            dtype = fixed_type or facts.types.certain_dtype(node.input(0))
            spelling.set_input(position, _as_input(spelling, name, dtype))
            spelling.set(name, None)
        elif given is not None and name in signature.attributes and position >= len(signature.inputs):
            array = facts.flow.constant(given) if isinstance(given, Value) else given
            if not isinstance(array, np.ndarray) or name in spelling.attributes:
                raise NotApplicable("a constant for an operand that becomes an attribute")
            spelling.set(name, _as_attribute(array, signature.attributes[name].kind))
            spelling.set_input(position, None)
    if spelling.op_type == "MatMulNBits" and "bits" in signature.attributes:
        _conform_packed_matmul(spelling, signature)
    for name in list(spelling.attributes):
        declared = signature.attributes.get(name)
        if declared is None and (name in _OBSOLETE or _says_nothing(node, spelling, name)):
            spelling.set(name, None)
        elif declared and declared.kind != attribute_kind(spelling.attributes[name]):
            spelling.set(name, _as_attribute(np.array(spelling.get(name)), declared.kind))
    while len(spelling.inputs) > len(signature.inputs) and spelling.inputs[-1] is None:
        spelling.set_input(len(spelling.inputs) - 1, None)
    given_inputs = [item is not None for item in spelling.inputs]
    kinds = {name: attribute_kind(attribute) for name, attribute in spelling.attributes.items()}
    if any(errors_in_form(spelling.op_type, given_inputs, len(node.outputs), kinds, signature)):
        raise NotApplicable("operands and attributes that the schema allows")


def _conform_packed_matmul(spelling: Spelling, signature: Signature) -> None:
    """Older releases need `bits`, and take no bias."""
    if "bits" not in spelling.attributes and signature.attributes["bits"].is_required:
        spelling.set("bits", 4)
    bias = spelling.input(5)
    if isinstance(bias, Value) and len(signature.inputs) <= 5:
        spelling.set_input(5, None)
        spelling.afterwards = lambda build, product: build.op("Add", product, bias.name)


def _count_parts(facts: Facts, node: Node, spelling: Spelling, signature: Signature) -> None:
    """With `num_outputs` the last part may be smaller, and without it the axis may be empty."""
    parts, axis = len(node.outputs), spelling.get("axis", 0)
    if ("num_outputs" in signature.attributes) == ("num_outputs" in spelling.attributes):
        return
    if spelling.get("num_outputs", parts) != parts or not parts or not isinstance(axis, int):
        raise NotApplicable("as many outputs as parts, and a whole axis")
    spelling.set("num_outputs", None)
    shape = facts.shapes.of(node.input(0)) or ()
    size = shape[axis] if -len(shape) <= axis < len(shape) else None
    if not isinstance(size, int):
        data = node.proto.input[0]
        spelling.set_input(1, lambda build: _sizes_of_parts(build, data, axis, parts))
    elif size % parts or not size:
        step = -(-size // parts)
        spelling.set("split", [step] * (parts - 1) + [size - step * (parts - 1)])
    elif "num_outputs" in signature.attributes:
        spelling.set("num_outputs", parts)


def _sizes_of_parts(build: Builder, data: str, axis: int, parts: int) -> str:
    size = build.op("Gather", build.op("Shape", data), build.ints([axis]))
    step = build.op("Div", build.op("Add", size, build.ints([parts - 1])), build.ints([parts]))
    last = build.op("Sub", size, build.op("Mul", step, build.ints([parts - 1])))
    return build.op("Concat", *[step] * (parts - 1), last, axis=0)


def _as_input(spelling: Spelling, name: str, dtype: str | None) -> Array:
    numbers = np.array(spelling.get(name))
    if dtype not in dtypes.BY_WIDTH or numbers.dtype.kind not in "if":
        raise NotApplicable("numbers of a known type for an attribute that becomes an input")
    if name == "k":
        numbers = numbers.reshape(-1)
    if dtype in dtypes.INTEGERS:
        lowest, highest = dtypes.INTEGERS[dtype]
        if spelling.op_type == "Clip" and numbers.size == 1:
            # A bound past the end of the type clips nothing.
            if name == "min" and numbers.item() <= lowest:
                return np.array(lowest, dtypes.numpy_type(dtype))
            if name == "max" and numbers.item() >= highest:
                return np.array(highest, dtypes.numpy_type(dtype))
        if not dtypes.holds_exactly(numbers, dtype):
            raise NotApplicable(f"{name} to fit {dtype}")
    return dtypes.convert(numbers, dtype)


def _as_attribute(array: Array, kind: str) -> Any:
    is_list, is_integer = kind.endswith("S"), kind.startswith("INT")
    if array.dtype.kind not in "fiu" or not kind.startswith(("INT", "FLOAT")):
        raise NotApplicable("numbers for an attribute")
    if not (is_list or array.size == 1) or not dtypes.holds_exactly(
        array, "int64" if is_integer else "float"
    ):
        raise NotApplicable("numbers that the attribute holds exactly")
    numbers = array.astype(np.int64 if is_integer else float).ravel().tolist()
    return (numbers or None) if is_list else numbers[0]


def _says_nothing(node: Node, spelling: Spelling, name: str) -> bool:
    """Whether an attribute of another opset asks for what the op does without it."""
    if (spelling.op_type, name) in _NEUTRAL:
        return bool(spelling.get(name) == _NEUTRAL[spelling.op_type, name])
    if name == "dilations":
        return bool(np.all(np.array(spelling.get(name)) == 1))
    if node.domain == "com.microsoft":
        return _is_idle_in_contrib(node, spelling, name)
    for opset in (_NEWEST, node.opset):
        other = find_signature(node.domain, spelling.op_type, opset)
        declared = other.schema.attributes.get(name) if other and other.schema else None
        if declared and declared.default_value.type:
            return bool(
                helper.get_attribute_value(declared.default_value)
                == helper.get_attribute_value(spelling.attributes[name])
            )
    return False


def _is_idle_in_contrib(node: Node, spelling: Spelling, name: str) -> bool:
    newest = find_signature(node.domain, spelling.op_type, node.opset)
    if newest is None or name not in newest.attributes:
        return False
    if name.endswith("_norm_epsilon"):
        return not any(
            item is not None for item in spelling.inputs[14:16]
        )  # there are no weights to normalize with
    return spelling.get(name) in _NEUTRAL_IN_CONTRIB.get(name, ())
