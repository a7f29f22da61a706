"""The fixer widen-integer-op."""

from onnxlint.facts import Facts, dtypes
from onnxlint.fixers import Bound, BuiltInFixer, Repair, casting, safe_if
from onnxlint.fixers.building import Builder
from onnxlint.model.edit import Editor
from onnxlint.model.graph import Node

_EXPLANATION = """\
Spell out a quantized op on integers that it does not take, such as 16-bit weights.

MatMulInteger becomes a MatMul in int32. ConvInteger, QLinearConv, QLinearMatMul and a QuantizeLinear to int32
compute in float.

Precondition: the operands are integers that int32 holds, in which MatMulInteger sums too. Float rounds above
2**24, so the other ops need `--unsafe-fixes`.
"""
FIXER = BuiltInFixer("widen-integer-op", _EXPLANATION)

# The positions of each factor and of its zero point. A QLinear op has its scales between them.
_FACTORS = {
    **dict.fromkeys(("MatMulInteger", "ConvInteger"), ((0, 2), (1, 3))),
    **dict.fromkeys(("QLinearMatMul", "QLinearConv"), ((0, 2), (3, 5))),
}
_RESULT_SCALE, _BIAS = 6, 8
_FIRST_ROUND = 11


def spell_out(facts: Facts, node: Node) -> Repair | None:
    if node.domain or node.scope.is_in_function:
        return None
    is_exact = node.op_type == "MatMulInteger"
    if not is_exact and node.opset < _FIRST_ROUND:
        return None
    if node.op_type == "QuantizeLinear":
        make = _Speller.quantized_input
        is_possible = facts.types.dtype(node.input(2)) == "int32" and not node.attribute("block_size")
        is_possible &= facts.shapes.of(node.input(0)) is not None
    elif node.op_type in _FACTORS:
        make = _Speller.product
        is_possible = _has_integer_factors(facts, node)
    else:
        return None

    def apply(editor: Editor) -> None:
        build = Builder(editor, node)
        build.instead(make(_Speller(facts, node, build)))

    summary = (
        f"compute {node} in int32" if is_exact else f"compute {node} in float, which rounds large numbers"
    )
    bound = None if is_exact else Bound(1, 1e-5)
    return Repair(FIXER, summary, apply, [node], safe_if(is_exact), bound=bound) if is_possible else None


def _has_integer_factors(facts: Facts, node: Node) -> bool:
    factors = _FACTORS[node.op_type]
    for value in filter(None, (node.input(position) for pair in factors for position in pair)):
        if facts.types.dtype(value) not in dtypes.INTEGERS or not casting.is_lossless(facts, value, "int32"):
            return False
    if (
        node.op_type.startswith("QLinear")
        and facts.types.dtype(node.input(_RESULT_SCALE + 1)) not in dtypes.INTEGERS
    ):
        return False
    return "MatMul" in node.op_type or bool(facts.shapes.of(node.input(factors[1][0])))


class _Speller:
    def __init__(self, facts: Facts, node: Node, build: Builder) -> None:
        self._facts, self._node, self._build = facts, node, build
        self._dtype = "int32" if node.op_type == "MatMulInteger" else "float"

    def quantized_input(self) -> str:
        rank = len(self._facts.shapes.of(self._node.input(0)) or ())
        later_axes = rank - 1 - self._node.attribute("axis", 1) % max(rank, 1)
        return self._quantized(self._operand(0), 1, later_axes)

    def product(self) -> str:
        node, build = self._node, self._build
        is_conv = "Conv" in node.op_type
        (data, data_zero), (weights, weights_zero) = _FACTORS[node.op_type]
        spatial_axes = len(self._facts.shapes.of(node.input(weights)) or ()) - 2 if is_conv else 0
        # A vector has an entry for each row of the data, and for each column or filter of the weights.
        left = self._centered(data, data_zero, 1)
        right = self._centered(weights, weights_zero, spatial_axes + 1 if is_conv else 0)
        attributes = {name: node.attribute(name) for name in node.attributes}
        result = build.op("Conv" if is_conv else "MatMul", left, right, **attributes)
        if node.op_type == "MatMulInteger":
            return result
        if node.op_type == "ConvInteger":
            return build.cast(build.op("Round", result), "int32")
        scale = build.op("Mul", self._operand(1, 1), self._operand(4, spatial_axes))
        result = build.op("Mul", result, scale)
        if bias := node.input(_BIAS):
            offset = self._operand(_BIAS, spatial_axes)
            is_quantized = self._facts.types.dtype(bias) in dtypes.INTEGERS
            result = build.op("Add", result, build.op("Mul", offset, scale) if is_quantized else offset)
        return self._quantized(result, _RESULT_SCALE, 0)

    def _operand(self, position: int, later_axes: int = 0) -> str:
        """In the type that is computed in. A vector lies along the axis that so many others follow."""
        name = self._build.cast(self._node.proto.input[position], self._dtype)
        is_vector = len(self._facts.shapes.of(self._node.input(position)) or ()) == 1
        return self._build.reshape(name, [-1] + [1] * later_axes) if is_vector and later_axes > 0 else name

    def _centered(self, position: int, zero_point: int, later_axes: int) -> str:
        if self._node.input(zero_point) is None:
            return self._operand(position)
        return self._build.op("Sub", self._operand(position), self._operand(zero_point, later_axes))

    def _quantized(self, name: str, scale: int, later_axes: int) -> str:
        build, dtype = self._build, self._facts.types.dtype(self._node.input(scale + 1)) or ""
        steps = build.op("Round", build.op("Div", name, self._operand(scale, later_axes)))
        shifted = build.op("Add", steps, self._operand(scale + 1, later_axes))
        lowest, highest = dtypes.INTEGERS[dtype]
        # The highest int32 is no float, and would round to one that overflows.
        return build.cast(build.clip(shifted, "float", lowest, min(highest, 2**31 - 128)), dtype)
