"""Cast the one operand that has the wrong type, where the node cannot run in another type as a whole.

That is the input of a quantizer, the condition or the count of an If or a Loop, and the keys that a
LabelEncoder looks up.

Precondition: the new type holds every value of the operand, or the operand is a condition, which is true
where it is not 0. Otherwise the repair needs `--unsafe-fixes`.
"""

from onnxlint.facts import Facts, dtypes
from onnxlint.fixers import Fixer, Repair, casting, safe_if
from onnxlint.model.edit import Editor
from onnxlint.model.graph import Node
from onnxlint.text import quote

FIXER = Fixer("cast-operand", __doc__)

_WANTED = {
    "DynamicQuantizeLinear": {0: "float"},
    "If": {0: "bool"},
    "Loop": {0: "int64", 1: "bool"},
    "CategoryMapper": {0: "int64"},
}
_KEYS = {"keys_int64s": "int64", "keys_floats": "float"}


def to_wanted(facts: Facts, node: Node) -> Repair | None:
    for position, dtype in _wanted_types(facts, node).items():
        value = node.input(position)
        if value and facts.types.dtype(value) in dtypes.BY_WIDTH and facts.types.dtype(value) != dtype:
            break
    else:
        return None

    def apply(editor: Editor) -> None:
        editor.set_input(node, position, casting.converted(facts, editor, node, value, dtype))

    is_exact = dtype == "bool" or casting.is_lossless(facts, value, dtype)
    summary = f"give {node} {quote(value.name)} as {dtype}"
    if not is_exact:
        summary += ", which cannot hold every value"
    return Repair(FIXER, summary, apply, [node], safe_if(is_exact))


def _wanted_types(facts: Facts, node: Node) -> dict[int, str]:
    if node.op_type == "LabelEncoder":
        return next(({0: dtype} for name, dtype in _KEYS.items() if name in node.attributes), {})
    if node.op_type == "QuantizeLinear" and facts.types.dtype(node.input(0)) != "int32":
        return {0: "float", 1: "float"}
    return _WANTED.get(node.op_type, {})
