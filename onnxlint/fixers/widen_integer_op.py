"""Spell out a quantized op on types that it does not take, such as 16-bit weights.

MatMulInteger becomes a MatMul in int32, and ConvInteger a Conv in float. DynamicQuantizeLinear gets its input
as float.

Precondition: the operands are integers that int32 holds, in which the op sums too. A sum in float rounds
above 2**24, so a ConvInteger needs `--unsafe-fixes`, as does an input of DynamicQuantizeLinear that float
cannot hold.
"""

from onnxlint.facts import Facts, dtypes
from onnxlint.findings import Safety
from onnxlint.fixers import Bound, Fixer, Repair, casting, safe_if
from onnxlint.fixers.building import Builder
from onnxlint.model.edit import Editor
from onnxlint.model.graph import Node

FIXER = Fixer("widen-integer-op", __doc__)


def spell_out(facts: Facts, node: Node) -> Repair | None:
    if node.is_op("DynamicQuantizeLinear"):
        return _input_as_float(facts, node)
    if not node.is_op("MatMulInteger", "ConvInteger") or node.scope.is_in_function:
        return None
    given = [value for value in node.inputs if value]
    if not all(
        facts.types.dtype(v) in dtypes.INTEGERS and casting.is_lossless(facts, v, "int32") for v in given
    ):
        return None
    is_product = node.op_type == "MatMulInteger"
    dtype = "int32" if is_product else "float"
    weights_rank = len(facts.shapes.of(node.input(1)) or ())
    if not is_product and not weights_rank:
        return None

    def centered(build: Builder, position: int) -> str:
        wide = build.cast(node.proto.input[position], dtype)
        zero_point = node.input(position + 2)
        if zero_point is None:
            return wide
        offset = build.cast(zero_point.name, dtype)
        if len(facts.shapes.of(zero_point) or ()) == 1:
            if is_product and position == 0:
                offset = build.reshape(offset, [-1, 1])  # one for each row
            elif not is_product and position == 1:
                offset = build.reshape(offset, [-1] + [1] * (weights_rank - 1))  # one for each filter
        return build.op("Sub", wide, offset)

    def apply(editor: Editor) -> None:
        build = Builder(editor, node)
        operands = centered(build, 0), centered(build, 1)
        if is_product:
            build.instead(build.op("MatMul", *operands))
        else:
            attributes = {name: node.attribute(name) for name in node.attributes}
            build.instead(build.cast(build.op("Round", build.op("Conv", *operands, **attributes)), "int32"))

    if is_product:
        return Repair(FIXER, f"compute {node} as a MatMul in int32", apply, [node])
    summary = f"compute {node} as a Conv in float, which rounds large sums"
    return Repair(FIXER, summary, apply, [node], Safety.UNSAFE, bound=Bound(1, 1e-5))


def _input_as_float(facts: Facts, node: Node) -> Repair | None:
    data = node.input(0)
    if data is None or facts.types.dtype(data) not in dtypes.BY_WIDTH:
        return None

    def apply(editor: Editor) -> None:
        editor.set_input(node, 0, Builder(editor, node).cast(data.name, "float"))

    is_exact = casting.is_lossless(facts, data, "float")
    summary = f"give {node} its input as float" + ("" if is_exact else ", which rounds it")
    return Repair(FIXER, summary, apply, [node], safe_if(is_exact))
