"""The same node as another opset spells it. Shared by the fixers that move between opsets."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from onnx import AttributeProto, helper

from onnxlint.facts import Facts, dtypes
from onnxlint.facts.schemas import Signature, find_signature
from onnxlint.facts.violations import attribute_kind, errors_in_form
from onnxlint.model.edit import Editor
from onnxlint.model.graph import Node, Value
from onnxlint.model.tensors import Array

_REDUCTIONS = ("L1", "L2", "LogSum", "LogSumExp", "Max", "Mean", "Min", "Prod", "Sum", "SumSquare")
# Attributes that became inputs: the input's position, and its type. None is the type of the data.
_MOVED: dict[str, dict[str, tuple[int, str | None]]] = {
    **{op: {"axes": (1, "int64")} for op in ("Squeeze", "Unsqueeze", *(f"Reduce{r}" for r in _REDUCTIONS))},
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
_OBSOLETE = ("consumed_inputs", "is_test", "broadcast")
_NEWEST = 999


class NoForm(Exception):
    """The opset has no such node."""


@dataclass
class Form:
    op_type: str
    inputs: list[Value | Array | None]
    attributes: dict[str, AttributeProto]
    is_changed: bool = field(default=False, init=False)

    @classmethod
    def of(cls, node: Node) -> "Form":
        inputs: list[Value | Array | None] = [None if v is None or v.is_omitted else v for v in node.inputs]
        return cls(node.op_type, inputs, dict(node.attributes))

    def get(self, name: str, default: Any = None) -> Any:
        value = helper.get_attribute_value(self.attributes[name]) if name in self.attributes else default
        return value.decode(errors="replace") if isinstance(value, bytes) else value

    def set(self, name: str, value: Any) -> None:
        """None removes the attribute."""
        self.is_changed |= value != self.get(name) or value is not None
        self.attributes.pop(name, None)
        if value is not None:
            self.attributes[name] = helper.make_attribute(name, value)

    def set_input(self, position: int, value: Value | Array | None) -> None:
        self.is_changed = True
        self.inputs += [None] * (position + 1 - len(self.inputs))
        self.inputs[position] = value
        while self.inputs and self.inputs[-1] is None:
            self.inputs.pop()

    def input(self, position: int) -> Value | Array | None:
        return self.inputs[position] if position < len(self.inputs) else None

    def write(self, editor: Editor, node: Node) -> None:
        if not self.is_changed:
            return
        names = [
            editor.constant(node, item, f"{node.name}/input{position}")
            if isinstance(item, np.ndarray)
            else ("" if item is None else item.name)
            for position, item in enumerate(self.inputs)
        ]
        attributes = [AttributeProto.FromString(a.SerializeToString()) for a in self.attributes.values()]
        editor.replace(node, self.op_type, names)
        node.proto.domain = node.domain
        node.proto.attribute.extend(attributes)


def conform(facts: Facts, node: Node, form: Form, signature: Signature) -> None:
    """Move operands between attributes and inputs, and drop attributes that say nothing, until it fits."""
    for name, (position, fixed_type) in _MOVED.get(form.op_type, {}).items():
        given = form.input(position)
        if name in form.attributes and name not in signature.attributes and given is None:
            numbers = np.array([form.get(name)] if name == "k" else form.get(name))
            dtype = fixed_type or facts.types.dtype(node.input(0))
            if dtype not in dtypes.BY_WIDTH or numbers.dtype.kind not in "if":
                raise NoForm
            form.set_input(position, dtypes.convert(numbers, dtype))
            form.set(name, None)
        elif given is not None and name in signature.attributes and position >= len(signature.inputs):
            array = given if isinstance(given, np.ndarray) else facts.flow.constant(given)
            if array is None:
                raise NoForm
            form.set(name, _as_attribute(array, signature.attributes[name].kind))
            form.set_input(position, None)
    if form.op_type == "Split" and form.input(1) is None:
        _count_parts(facts, node, form, signature)
    for name in list(form.attributes):
        declared = signature.attributes.get(name)
        if declared is None and (name in _OBSOLETE or _is_default(node, form, name)):
            form.set(name, None)
        elif declared and declared.kind != attribute_kind(form.attributes[name]):
            form.set(name, _as_attribute(np.array(form.get(name)), declared.kind))
    while len(form.inputs) > len(signature.inputs) and form.inputs[-1] is None:
        form.set_input(len(form.inputs) - 1, None)
    given_inputs = [item is not None for item in form.inputs]
    kinds = {name: attribute_kind(attribute) for name, attribute in form.attributes.items()}
    if any(errors_in_form(form.op_type, given_inputs, len(node.outputs), kinds, signature)):
        raise NoForm


def _count_parts(facts: Facts, node: Node, form: Form, signature: Signature) -> None:
    parts = len(node.outputs)
    if "num_outputs" in signature.attributes:
        if "num_outputs" not in form.attributes:
            form.set("num_outputs", parts)
    elif "num_outputs" in form.attributes:
        form.set("num_outputs", None)
        shape, axis = facts.shapes.of(node.input(0)) or (), form.get("axis", 0)
        size = shape[axis] if -len(shape) <= axis < len(shape) else None
        if isinstance(size, int) and size % parts:  # only num_outputs lets the last part be smaller
            step = -(-size // parts)
            form.set("split", [step] * (parts - 1) + [size - step * (parts - 1)])
            conform(facts, node, form, signature)


def _as_attribute(array: Array, kind: str) -> Any:
    is_list = kind.endswith("S")
    if (
        array.dtype.kind not in "fiu"
        or not kind.startswith(("INT", "FLOAT"))
        or (array.size != 1 and not is_list)
    ):
        raise NoForm
    if kind.startswith("INT") and not dtypes.holds_exactly(array, "int64"):
        raise NoForm
    numbers = array.astype(np.int64 if kind.startswith("INT") else float).ravel().tolist()
    return (numbers or None) if is_list else numbers[0]


def _is_default(node: Node, form: Form, name: str) -> bool:
    """An attribute of another opset at its default value asks for what every opset does."""
    if name == "dilations":
        return set(form.get(name)) == {1}
    for opset in (_NEWEST, node.opset):
        other = find_signature(node.domain, form.op_type, opset)
        declared = other.schema.attributes.get(name) if other and other.schema else None
        if declared and declared.default_value.type:
            return bool(
                helper.get_attribute_value(declared.default_value)
                == helper.get_attribute_value(form.attributes[name])
            )
    return False
