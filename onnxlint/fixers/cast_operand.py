"""The fixer cast-operand."""

from typing import NamedTuple

from onnxlint.facts import Facts, dtypes
from onnxlint.fixers import BuiltInFixer, Repair, casting, safe_if
from onnxlint.model.edit import Editor
from onnxlint.model.graph import Node, Value
from onnxlint.text import quote

_EXPLANATION = """\
Cast the one operand that has the wrong type, where the node cannot run in another type as a whole.

That is the input of a quantizer, the condition or the count of an If or a Loop, and the keys that a
LabelEncoder looks up.

Precondition: the new type holds every value of the operand, or the operand is a condition, which is true
where it is not 0. Otherwise the repair needs `--unsafe-fixes`.
"""
FIXER = BuiltInFixer("cast-operand", _EXPLANATION)

_WANTED = {
    "DynamicQuantizeLinear": {0: "float"},
    "If": {0: "bool"},
    "Loop": {0: "int64", 1: "bool"},
    "CategoryMapper": {0: "int64"},
}
_KEYS = {"keys_int64s": "int64", "keys_floats": "float"}


class OperandCast(NamedTuple):
    node: Node
    position: int
    value: Value
    dtype: str
    is_exact: bool

    def write(self, facts: Facts, editor: Editor) -> None:
        name = casting.converted(facts, editor, self.node, self.value, self.dtype)
        editor.set_input(self.node, self.position, name)


def to_wanted(facts: Facts, node: Node) -> Repair | None:
    cast = needed_cast(facts, node)
    if cast is None:
        return None
    summary = f"give {node} {quote(cast.value.name)} as {cast.dtype}"
    if not cast.is_exact:
        summary += ", which cannot hold every value"
    return Repair(FIXER, summary, lambda editor: cast.write(facts, editor), [node], safe_if(cast.is_exact))


def needed_cast(facts: Facts, node: Node) -> OperandCast | None:
    """For the first operand that has another type than the op wants."""
    for position, dtype in _wanted_types(facts, node).items():
        value = node.input(position)
        if value and facts.types.dtype(value) in dtypes.BY_WIDTH and facts.types.dtype(value) != dtype:
            is_exact = dtype == "bool" or casting.is_lossless(facts, value, dtype)
            return OperandCast(node, position, value, dtype, is_exact)
    return None


def _wanted_types(facts: Facts, node: Node) -> dict[int, str]:
    if node.op_type == "LabelEncoder":
        return next(({0: dtype} for name, dtype in _KEYS.items() if name in node.attributes), {})
    if node.op_type == "QuantizeLinear" and facts.types.dtype(node.input(0)) != "int32":
        return {0: "float", 1: "float"}
    return _WANTED.get(node.op_type, {})
