"""The other element types that a node could compute in, and what each would do to its results."""

from dataclasses import dataclass, field, replace

from onnxlint.facts import Facts, dtypes
from onnxlint.facts.kernels import binding_of
from onnxlint.facts.later import declared_output_type, inputs_bound_to, outputs_bound_to
from onnxlint.facts.op_kinds import KEEP_VALUES, OpKind, kind_of
from onnxlint.facts.schemas import Signature, find_signature
from onnxlint.fixers import Bound, casting
from onnxlint.model.graph import Node, Value
from onnxlint.text import quote

_NEWEST = 999
_TOTALS = ("ReduceSum", "ReduceProd", "ReduceSumSquare", "ReduceL1", "CumSum", "CumProd")
# Whole numbers give whole numbers, and the same ones in every integer type that holds them.
_WHOLE = ("Div", "Mod", "Abs", "Range", "ReduceL1", "PRelu")
# On 0 and 1, the result is nonzero just where the logical op gives true.
_LOGICAL = ("Add", "Mul", "Sum", "MatMul", "Abs", "BitwiseAnd", "BitwiseOr", "BitwiseXor")
_ROUNDING_OPS = ("Floor", "Ceil", "Round")
_HAS_INTEGER_MAX = 12
# Those that hold more come first.
_LOSSY_ORDER = ("double", "int64", "int32", "float", "uint64", "uint32", "int16", "int8", "uint16", "uint8")


@dataclass(frozen=True)
class OtherType:
    name: str
    result: str
    """The type that the readers of the results get."""
    cost: int = 0
    caveat: str | None = None
    """To follow "which". None where the results are the same for every input."""
    bound: Bound = field(default_factory=Bound)
    limit: int | None = None
    """What a maximum or minimum of no elements is in the node's own type."""


def other_types(facts: Facts, node: Node, signature: Signature, parameter: str) -> list[OtherType]:
    """For one type parameter of the node. Its own type is among them, where the schema allows it."""
    judge = _Judge(facts, node, signature, parameter)
    found = (judge.option(name) for name in dtypes.BY_WIDTH if name in signature.allowed(parameter))
    return [option for option in found if option]


class _Judge:
    def __init__(self, facts: Facts, node: Node, signature: Signature, parameter: str) -> None:
        self._facts, self._node, self._kind = facts, node, kind_of(node)
        self._operands = [value for _, value in inputs_bound_to(node, parameter)]
        self._results = outputs_bound_to(node, parameter)
        self._own = binding_of(node, facts.types)[parameter]
        self._takes_floats = not signature.allowed(parameter).isdisjoint(dtypes.FLOATS)
        self._is_allowed = self._own in signature.allowed(parameter)
        position = inputs_bound_to(node, parameter)[0][0]
        is_defined = self._is_allowed or self._own in _allowed_at_newest(node, position)
        # Where ONNX says nothing of these integers, numpy and PyTorch give a wider result.
        is_open = self._own in dtypes.INTEGERS and not is_defined and bool(self._results)
        self._is_total = is_open and node.is_op(*_TOTALS)
        is_whole = self._kind is not OpKind.OTHER or node.is_op(*_WHOLE)
        self._is_fractional = is_open and self._takes_floats and not is_whole

    def option(self, name: str) -> OtherType | None:
        if name == self._own:
            return OtherType(name, name)
        lossy = [value for value in self._operands if not casting.is_lossless(self._facts, value, name)]
        if not self._keeps_meaning(name, lossy):
            return None
        option = self._judged(name, lossy)
        return replace(option, cost=self._cost(name, is_exact=option.caveat is None, is_lossy=bool(lossy)))

    def _keeps_meaning(self, name: str, lossy: list[Value]) -> bool:
        node, own = self._node, self._own
        if name == "bool" and lossy:
            return not (self._is_allowed or self._takes_floats)  # a condition is true where it is not 0
        if any(casting.is_shown_not_to_fit(self._facts, value, name) for value in lossy):
            return False
        # Bytes may be packed or quantized, and a mask of bools is read otherwise than one of numbers.
        is_opaque = bool(node.domain) and node.domain != "ai.onnx.ml"
        if self._is_allowed and own in ("int8", "uint8") and is_opaque:
            return False
        if self._is_allowed and "bool" in (own, name) and (is_opaque or node.is_op("Attention")):
            return False
        if node.is_op("DequantizeLinear") and name == "int32" and node.input(2):
            return False  # int32 has no zero point
        if own == "bool" and self._results and not (self._is_total or self._is_fractional):
            return self._kind in KEEP_VALUES or node.is_op(*_LOGICAL)
        if self._is_total:
            return name == "int64"
        if name in dtypes.FLOATS:
            return own in dtypes.FLOATS or not node.is_op("Mod") or bool(node.attribute("fmod"))
        if self._is_fractional:
            return False
        if own in dtypes.FLOATS and self._takes_floats:
            return self._kind in KEEP_VALUES and not lossy and not self._may_reduce_nothing()
        return True

    def _judged(self, name: str, lossy: list[Value]) -> OtherType:
        own, result = self._own, self._result_type(name)
        option = OtherType(name, result)
        if lossy:
            loss = f"cannot hold every value of {quote(lossy[0].name)}"
            return self._with_limit(replace(option, caveat=loss, bound=self._bound(name, result)))
        if caveat := self._caveat(name, result):
            return replace(option, caveat=caveat, bound=self._bound(name, result))
        return self._with_limit(option) if own in dtypes.INTEGERS else option

    def _result_type(self, name: str) -> str:
        if not (self._is_total or self._is_fractional):
            return self._own
        declared = declared_output_type(self._results[0])
        return declared if declared and declared in dtypes.BY_WIDTH else name

    def _caveat(self, name: str, result: str) -> str | None:
        """For a type that holds the operands."""
        own, node = self._own, self._node
        if self._kind in KEEP_VALUES:
            return None
        if own in dtypes.FLOATS:
            is_narrower = name in dtypes.FLOATS and not dtypes.widens(own, name)
            return f"rounds the results to {name}" if is_narrower and self._results else None
        if self._is_fractional:
            return None if result in dtypes.FLOATS else f"cuts the results to {result}"
        if self._is_total:
            may_wrap = node.is_op("ReduceProd", "CumProd") and own != "bool"
            is_narrowed = result in dtypes.INTEGERS and result not in ("int64", "bool")
            return f"is right where the results fit {result}" if may_wrap or is_narrowed else None
        if not self._results or own == "bool":
            return None
        is_wider_integer = name in dtypes.INTEGERS and dtypes.widens(own, name)
        if is_wider_integer and (self._kind is OpKind.WRAPS or node.is_op(*_WHOLE)):
            return None
        if all(casting.result_fits(self._facts, node, each) for each in (own, name)):
            return None
        return f"is right where both {own} and {name} hold every result"

    def _bound(self, name: str, result: str) -> Bound:
        bound = casting.bound_of([(self._own, name)])
        is_cut = name in dtypes.FLOATS and result in dtypes.INTEGERS and self._kind is OpKind.OTHER
        if is_cut or self._node.is_op(*_ROUNDING_OPS):
            return replace(bound, absolute=1.0)
        return bound

    def _with_limit(self, option: OtherType) -> OtherType:
        """Over no elements, a maximum is the lowest value of the type that it is computed in."""
        if not self._may_reduce_nothing() or self._own not in dtypes.INTEGERS:
            return option
        end = 0 if self._node.is_op("ReduceMax") else 1
        limit = dtypes.INTEGERS[self._own][end]
        is_integer = option.name in dtypes.INTEGERS
        if (is_integer and dtypes.INTEGERS[option.name][end] == limit) or (self._own == "bool" and end == 1):
            return option
        has_max = not is_integer or (
            self._node.opset >= _HAS_INTEGER_MAX and option.name in ("int32", "int64")
        )
        if has_max and dtypes.widens(self._own, option.name):
            return replace(option, limit=limit)
        return replace(option, caveat=option.caveat or "is right where the reduced axes are not empty")

    def _may_reduce_nothing(self) -> bool:
        node, facts = self._node, self._facts
        if not node.is_op("ReduceMax", "ReduceMin") or not self._results:
            return False
        shape, given = facts.shapes.of(node.input(0)), facts.flow.constant(node.input(1))
        if shape is None:
            return True
        axes = node.attribute("axes") or ([] if given is None else given.ravel().tolist())
        reduced = [size for axis, size in enumerate(shape) if not axes or {axis, axis - len(shape)} & {*axes}]
        return not all(isinstance(size, int) and size > 0 for size in reduced)

    def _cost(self, name: str, *, is_exact: bool, is_lossy: bool) -> int:
        own = self._own
        is_odd = name in ("float16", "bfloat16") or (own == "bool" and name not in ("int32", "int64"))
        if not is_exact:
            rank = _LOSSY_ORDER.index(name) if name in _LOSSY_ORDER else len(_LOSSY_ORDER)
            if self._is_fractional and name == "float":
                rank = -1  # as PyTorch promotes
            return 1100 + rank if is_lossy else 1000 + rank
        cost = 1 + dtypes.BY_WIDTH.index(name)
        if is_odd or (name in dtypes.FLOATS) != (own in dtypes.FLOATS):
            cost += 20
        if name in ("float16", "bfloat16"):
            cost += 20
        if name.startswith("uint") and not own.startswith("uint"):
            cost += 20
        return cost


def _allowed_at_newest(node: Node, position: int) -> frozenset[str]:
    newest = find_signature(node.domain, node.op_type, _NEWEST)
    if newest is None or not newest.inputs:
        return frozenset()
    return newest.allowed(newest.inputs[min(position, len(newest.inputs) - 1)].type)
