"""The fixer cast-around."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import product

import numpy as np

from onnxlint.facts import Facts, dtypes
from onnxlint.facts.kernels import binding_of
from onnxlint.facts.later import inputs_bound_to, outputs_bound_to
from onnxlint.facts.schemas import Signature, signature_of
from onnxlint.findings import Safety
from onnxlint.fixers import Bound, BuiltInFixer, Repair, casting
from onnxlint.fixers.other_types import OtherType, other_types
from onnxlint.model.edit import Editor
from onnxlint.model.graph import Node, Value
from onnxlint.model.tensors import as_unsigned
from onnxlint.ort.kernels import Binding
from onnxlint.text import listing

_EXPLANATION = """\
Run one node in another element type, between Casts.

A type that gives the same results comes first, as int32 for int16 or uint8 for bool. Where no opset lets
the op take the type, its result is what numpy and PyTorch give: the root of an integer is a float, and a
sum of bools or bytes is an int64. The int8 operands of an integer convolution or product are shifted to
uint8 together with their zero points, which changes no result.

Precondition: the new type holds every operand. Beyond that, the op only moves or compares values; or the
new type is a wider float; or it is a wider integer, and the Cast back wraps as the op would have; or the
results are proven to fit both types. Anything else, as float for double, needs `--unsafe-fixes`.
"""
FIXER = BuiltInFixer("cast-around", _EXPLANATION)

# Their results, or their attributes, depend on the width or the sign of the type.
_BOUND_TO_TYPE = (
    *("Cast", "CastLike", "BitCast", "QuantizeLinear", "DynamicQuantizeLinear", "BitShift"),
    *("LabelEncoder", "CategoryMapper", "Imputer", "Pack", "Unpack", "DequantizePacked"),
)
# Without an attribute, their result has the type of an input, which their schemas do not say.
_TYPED_BY_ATTRIBUTE = dict.fromkeys(
    ("EyeLike", "Bernoulli", "RandomNormalLike", "RandomUniformLike"), "dtype"
)
_ZERO_POINTS = {
    "ConvInteger": {0: 2, 1: 3},
    "MatMulInteger": {0: 2, 1: 3},
    "QLinearConv": {3: 5},
    "QLinearMatMul": {3: 5},
}


@dataclass(frozen=True, eq=False)
class Retyping(Repair):
    caveat: str | None = None
    """For an unsafe one, what may differ, to follow "which"."""


def retype(facts: Facts, node: Node, accepts: Callable[[Binding], bool]) -> Retyping | None:
    """`accepts` says whether the node would run with these types."""
    signature = signature_of(node)
    if signature is None or node.subgraphs or node.op_type in _BOUND_TO_TYPE:
        return None
    if node.op_type in _ZERO_POINTS:
        return _shift_to_unsigned(facts, node, signature, accepts)
    current = binding_of(node, facts.types)
    if not all(map(dtypes.is_element_type, current.values())):
        return None  # a sequence would change its type with the tensors in it
    parameters = list(dict.fromkeys(formal.type for _, _, formal in signature.bound_inputs(node)))
    parameters = [name for name in parameters if current.get(name) in dtypes.BY_WIDTH]
    options = [other_types(facts, node, signature, name) for name in parameters]
    for chosen in sorted(product(*options), key=lambda chosen: sum(option.cost for option in chosen)):
        changes = {p: new for p, new in zip(parameters, chosen, strict=True) if new.name != current[p]}
        names = {parameter: new.name for parameter, new in changes.items()}
        if changes and accepts(_rebound(signature, current, names)):
            return _repair(facts, node, signature, changes)
    return None


def _rebound(signature: Signature, current: Binding, changes: Binding) -> Binding:
    formals = (*signature.inputs, *signature.outputs)
    return {**current, **changes, **{f.name: changes[f.type] for f in formals if f.type in changes}}


def _repair(facts: Facts, node: Node, signature: Signature, changes: dict[str, OtherType]) -> Retyping:
    def apply(editor: Editor) -> None:
        _keep_result_type(facts, editor, node, signature)
        made: dict[tuple[Value, str], str] = {}
        for parameter, new in changes.items():
            for position, value in inputs_bound_to(node, parameter):
                key = (value, new.name)
                made[key] = made.get(key) or casting.converted(facts, editor, node, value, new.name)
                editor.set_input(node, position, made[key])
            for value in outputs_bound_to(node, parameter):
                _convert_back(editor, node, value, new)

    summary = f"give {node} its operands as {listing(dict.fromkeys(new.name for new in changes.values()))}"
    caveats = [new.caveat for new in changes.values() if new.caveat]
    if not caveats:
        return Retyping(FIXER, summary, apply, [node])
    bounds = [new.bound for new in changes.values()]
    bound = Bound(max(each.absolute for each in bounds), max(each.relative for each in bounds))
    summary += f", which {caveats[0]}"
    return Retyping(FIXER, summary, apply, [node], Safety.UNSAFE, bound=bound, caveat=caveats[0])


def _keep_result_type(facts: Facts, editor: Editor, node: Node, signature: Signature) -> None:
    name = "output_dtype" if node.is_op("DequantizeLinear") else _TYPED_BY_ATTRIBUTE.get(node.op_type)
    result = facts.types.dtype(node.output())
    if name and result and name in signature.attributes and not node.attribute(name):
        editor.set_attribute(node, name, dtypes.number_of(result))


def _convert_back(editor: Editor, node: Node, value: Value, new: OtherType) -> None:
    if new.result == new.name:
        editor.forget_annotations([value])
    elif new.limit is None:
        casting.convert_result(editor, value, new.name, new.result)
    else:
        inner = editor.rename_output(node, node.outputs.index(value), f"{value.name}_{new.name}")
        limit = editor.constant(node, dtypes.convert(np.array(new.limit), new.name), f"{value.name}_limit")
        op_type = "Max" if node.is_op("ReduceMax") else "Min"
        limited = editor.add(node, op_type, [inner, limit], f"{value.name}_limited")
        editor.add(node, "Cast", [limited], value.name, outputs=[value.name], to=dtypes.number_of(new.result))


def _shift_to_unsigned(
    facts: Facts, node: Node, signature: Signature, accepts: Callable[[Binding], bool]
) -> Retyping | None:
    pairs = {
        at: zero
        for at, zero in _ZERO_POINTS[node.op_type].items()
        if facts.types.dtype(node.input(at)) == "int8"
    }
    changes = {signature.inputs[at].type: "uint8" for at in pairs}
    if not pairs or not accepts(_rebound(signature, binding_of(node, facts.types), changes)):
        return None

    def shifted(editor: Editor, value: Value | None) -> str:
        if value is None or value.is_omitted:
            return editor.constant(node, np.array(128, np.uint8), f"{node.name}/zero_point")
        hint = f"{value.name}_uint8"
        if (array := facts.constants.array(value, float("inf"))) is not None and not value.argument:
            return editor.constant(node, as_unsigned(array), hint)
        wide = editor.add(node, "Cast", [value.name], hint, to=dtypes.number_of("int32"))
        moved = editor.add(node, "Add", [wide, editor.constant(node, np.array(128, np.int32), hint)], hint)
        return editor.add(node, "Cast", [moved], hint, to=dtypes.number_of("uint8"))

    def apply(editor: Editor) -> None:
        for position in (*pairs, *pairs.values()):
            editor.set_input(node, position, shifted(editor, node.input(position)))

    return Retyping(FIXER, f"shift the int8 operands of {node} and their zero points to uint8", apply, [node])
