"""Run one node in another element type, between Casts.

A type that holds every value comes first, as int32 for int16 or uint8 for bool, and that repair is
safe. Narrowing, as from double to float, needs `--unsafe-fixes`. The int8 operands of an integer
convolution or product are shifted to uint8 together with their zero points, which changes no result.
"""

from collections.abc import Callable, Sequence
from itertools import product

import numpy as np

from onnxlint.facts import Facts, dtypes
from onnxlint.facts.kernels import Binding, binding_of
from onnxlint.facts.provenance import expected_type
from onnxlint.facts.schemas import Signature, signature_of
from onnxlint.fixers import Fixer, Repair, casting, safe_if
from onnxlint.model.edit import Editor
from onnxlint.model.graph import Node, Value
from onnxlint.text import listing, quote

FIXER = Fixer("cast-around", __doc__)

# Their results depend on the width or the sign of the type.
_BOUND_TO_TYPE = ("Cast", "CastLike", "BitCast", "QuantizeLinear", "DynamicQuantizeLinear", "BitShift")
_ZERO_POINTS = {
    "ConvInteger": {0: 2, 1: 3},
    "MatMulInteger": {0: 2, 1: 3},
    "QLinearConv": {3: 5},
    "QLinearMatMul": {3: 5},
}


def retype(facts: Facts, node: Node, accepts: Callable[[Binding], bool]) -> Repair | None:
    """`accepts` says whether the node would run with these types."""
    signature = signature_of(node)
    if signature is None or node.subgraphs or node.op_type in _BOUND_TO_TYPE:
        return None
    if node.op_type in _ZERO_POINTS:
        return _shift_to_unsigned(facts, node, signature, accepts)
    operands: dict[str, list[Value]] = {}
    for _, value, formal in signature.bound_inputs(node):
        operands.setdefault(formal.type, []).append(value)
    current = binding_of(node, facts.types)
    operands = {name: values for name, values in operands.items() if current.get(name) in dtypes.BY_WIDTH}
    choices = [_choices(facts, values, signature.allowed(name)) for name, values in operands.items()]
    for choice in sorted(product(*choices), key=lambda choice: sum(cost for cost, _ in choice)):
        changes = {name: new for name, (_, new) in zip(operands, choice, strict=True) if new != current[name]}
        if changes and accepts(_rebound(signature, current, changes)):
            return _repair(facts, node, signature, changes)
    return None


def _rebound(signature: Signature, current: Binding, changes: Binding) -> Binding:
    formals = (*signature.inputs, *signature.outputs)
    return {**current, **changes, **{f.name: changes[f.type] for f in formals if f.type in changes}}


def _choices(facts: Facts, values: Sequence[Value], allowed: frozenset[str]) -> list[tuple[int, str]]:
    """Each type with its cost."""
    own = facts.types.dtype(values[0]) or ""

    def cost(name: str) -> int:
        width, changes_kind = dtypes.BY_WIDTH.index(name), (name in dtypes.FLOATS) != (own in dtypes.FLOATS)
        is_odd = name in ("float16", "bfloat16") or (own == "bool" and name not in ("int32", "int64"))
        if all(casting.is_lossless(facts, value, name) for value in values):
            return (
                0
                if name == own
                else 1
                + width
                + 20 * (changes_kind or is_odd)
                + 20 * (name.startswith("uint") and not own.startswith("uint"))
            )
        return (
            1000
            - width
            + 100 * is_odd
            + 50 * name.startswith("uint")
            + 20 * (changes_kind and own in dtypes.FLOATS)
        )

    return [(cost(name), name) for name in dtypes.BY_WIDTH if name in allowed]


def _repair(facts: Facts, node: Node, signature: Signature, changes: Binding) -> Repair:
    inputs = [(at, v, changes[f.type]) for at, v, f in signature.bound_inputs(node) if f.type in changes]
    results = []
    for _, value, formal in signature.bound_outputs(node):
        if formal.type in changes:
            own = facts.types.dtype(value) or ""
            # A sum of bools is a count, unless the graph says otherwise.
            is_count = own == "bool" and own not in signature.allowed(formal.type)
            wanted = _asked_of(facts, value, node) if is_count else own
            results += [(value, changes[formal.type], wanted)] * (wanted in dtypes.BY_WIDTH)
    lossy = [(value, name) for _, value, name in inputs if not casting.is_lossless(facts, value, name)]
    truncates = any(
        inner in dtypes.FLOATS and outer in dtypes.INTEGERS and outer not in signature.allowed(parameter)
        for parameter in changes
        for _, inner, outer in results
    )

    def apply(editor: Editor) -> None:
        made: dict[tuple[Value, str], str] = {}
        for position, value, name in inputs:
            made[value, name] = made.get((value, name)) or casting.converted(facts, editor, node, value, name)
            editor.set_input(node, position, made[value, name])
        for value, inner, outer in results:
            if inner != outer:
                casting.convert_result(editor, value, inner, outer)

    summary = f"give {node} its operands as {listing(dict.fromkeys(changes.values()))}"
    if lossy:
        summary += f", which cannot hold every value of {quote(lossy[0][0].name)}"
    return Repair(FIXER, summary, apply, [node], safe_if(not lossy and not truncates))


def _asked_of(facts: Facts, value: Value, node: Node) -> str:
    is_only_cast = all(use.node.is_op("Cast") for use in value.uses) and value.declared is None
    if is_only_cast:
        return ""
    return (
        dtypes.type_name(value.declared)
        or (node.is_op("CumSum", "ReduceSum") and "int64")
        or expected_type(facts, value)
        or "bool"
    )


def _shift_to_unsigned(
    facts: Facts, node: Node, signature: Signature, accepts: Callable[[Binding], bool]
) -> Repair | None:
    pairs = {
        at: zero
        for at, zero in _ZERO_POINTS[node.op_type].items()
        if facts.types.dtype(node.input(at)) == "int8"
    }
    changes = {signature.inputs[at].type: "uint8" for at in pairs}
    if not pairs or not accepts(_rebound(signature, binding_of(node, facts.types), changes)):
        return None

    def shifted(editor: Editor, value: Value | None) -> str:
        if value is None:
            return editor.constant(node, np.array(128, np.uint8), f"{node.name}/zero_point")
        hint = f"{value.name}_uint8"
        if (array := facts.constants.array(value, float("inf"))) is not None and not value.argument:
            return casting.replaced_constant(
                editor, node, value, (array.astype(np.int16) + 128).astype(np.uint8), hint
            )
        wide = editor.add(node, "Cast", [value.name], hint, to=dtypes.number_of("int32"))
        moved = editor.add(node, "Add", [wide, editor.constant(node, np.array(128, np.int32), hint)], hint)
        return editor.add(node, "Cast", [moved], hint, to=dtypes.number_of("uint8"))

    def apply(editor: Editor) -> None:
        for position in (*pairs, *pairs.values()):
            editor.set_input(node, position, shifted(editor, node.input(position)))

    return Repair(FIXER, f"shift the int8 operands of {node} and their zero points to uint8", apply, [node])
