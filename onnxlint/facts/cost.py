"""Estimates of arithmetic and memory. They rank plans; they do not predict times."""

from __future__ import annotations

import math
from functools import cached_property
from typing import TYPE_CHECKING

from onnxlint.errors import ModelError
from onnxlint.facts import dtypes
from onnxlint.facts.expressions import size_at
from onnxlint.model.dims import InputDim
from onnxlint.model.graph import Node, Value
from onnxlint.model.model import Model, all_tensors

if TYPE_CHECKING:
    from onnxlint.facts import Facts

MAX_FOLDED = 2**30
_GROWING = (
    "ConstantOfShape",
    "Expand",
    "Tile",
    "Range",
    "Concat",
    "Pad",
    "Resize",
    "OneHot",
    "MatMul",
    "Add",
    "Gather",
)
_ASSUMED_SIZE = 128
VIEWS = ("Reshape", "Squeeze", "Unsqueeze", "Flatten", "Identity")
_NO_ARITHMETIC = (
    *VIEWS,
    *(
        "Transpose",
        "Concat",
        "Split",
        "Slice",
        "Gather",
        "Pad",
        "DepthToSpace",
        "SpaceToDepth",
        "Shape",
        "Size",
    ),
    *("Constant", "ConstantOfShape", "Dropout", "Compress"),
)
# Operations for each element of the result, where it is not one.
_PER_ELEMENT = {
    **dict.fromkeys(("Exp", "Log", "Tanh", "Sigmoid", "Sin", "Cos", "Pow", "Softplus"), 8),
    **dict.fromkeys(("Erf", "Elu", "Selu", "Celu", "Softmax", "LogSoftmax", "QuickGelu"), 13),
    **dict.fromkeys(("Gelu", "FastGelu", "BiasGelu", "Mish"), 17),
    "RotaryEmbedding": 3,
    **dict.fromkeys(("HardSigmoid", "HardSwish", "Abs", "Min", "PRelu", "Softsign", "QuantizeLinear"), 4),
}
_PER_SCORE = 16  # its scale, its mask and the Softmax
_GATES = {"LSTM": 4, "DynamicQuantizeLSTM": 4, "GRU": 3, "RNN": 1}


class Cost:
    def __init__(self, facts: Facts) -> None:
        self._facts = facts
        self._shapes: dict[Value | None, tuple[int, ...]] = {None: (0,)}

    def shape(self, value: Value | None) -> tuple[int, ...]:
        """With a usual size for every dynamic input dim, and an assumed one for sizes that the data
        decides.
        """
        if value not in self._shapes:
            known = self._facts.types.shape(value)
            if known is None or None in known:
                dims = self._facts.shapes.of(value)
                known = known if dims is None else tuple(size_at(dim, self._symbols) for dim in dims)
            sizes = (_ASSUMED_SIZE,) if known is None else known
            self._shapes[value] = tuple(_ASSUMED_SIZE if size is None else max(size, 0) for size in sizes)
        return self._shapes[value]

    @cached_property
    def _symbols(self) -> dict[str, int]:
        symbols = self._facts.shapes.symbols
        dims = {dim: usual_size(self._facts, dim) for dim in symbols.values() if isinstance(dim, InputDim)}
        found = {
            name: dims[source] if isinstance(source, InputDim) else _ASSUMED_SIZE
            for name, source in symbols.items()
        }
        for name, source in symbols.items():  # a first axis that inference lost is mostly the batch
            if (
                not isinstance(source, InputDim)
                and source.axis == 0
                and len(self._facts.shapes.of(source.node.output()) or ()) > 2
            ):
                found[name] = 1
        return found

    def elements(self, value: Value | None) -> int:
        return math.prod(self.shape(value))

    def bytes(self, value: Value) -> int:
        return dtypes.bytes_of(self._facts.types.dtype(value), self.elements(value)) or 0

    @cached_property
    def compute(self) -> dict[Node, int]:
        """Operations for each node at any depth.

        Both branches of an If count, and a loop body counts once.
        """
        return {
            node: 0 if node.subgraphs or node.body else self._operations(node) for node in self._facts.nodes
        }

    def _operations(self, node: Node) -> int:
        op = node.op_type
        if op in _NO_ARITHMETIC:
            return 0
        made, data = self.elements(node.output()), self.shape(node.input(0))
        if "Conv" in op:
            per_output = math.prod(self.shape(node.input(3 if op == "QLinearConv" else 1))[1:])
            products = per_output * (math.prod(data) if op == "ConvTranspose" else made)
            activation = 8 * made if op == "FusedConv" else 0
            return 2 * products + activation
        if "MatMul" in op or "Gemm" in op:
            inner = data[-2 if node.attribute("transA", 0) and len(data) > 1 else -1] if data else 1
            return 2 * made * inner
        if op in _GATES and len(data) == 3:
            hidden, ways = (
                node.attribute("hidden_size", 1),
                1 + (node.attribute("direction") == "bidirectional"),
            )
            return int(2 * ways * data[0] * data[1] * _GATES[op] * hidden * (data[2] + hidden + 8))
        if "Attention" in op and len(data) > 2:
            projection = 2 * math.prod(data[:-1]) * self.elements(node.input(1)) if _projects(node) else 0
            return projection + 4 * made * self._keys(node) + _PER_SCORE * self._scores(node)
        if op.endswith("Pool") and "kernel_shape" in node.attributes:
            return int(made * math.prod(node.attribute("kernel_shape")))
        if op.endswith("Normalization"):
            return made * (2 if op == "BatchNormalization" else 8)
        is_reducing = op.startswith(("Reduce", "Global", "Arg"))
        operands = 1
        if op == "Mean":
            operands = max(len(node.inputs), 1)
        elif op in ("Sum", "Min", "Max"):
            operands = max(len(node.inputs) - 1, 1)
        return (
            (math.prod(data) if is_reducing else made)
            * operands
            * _PER_ELEMENT.get(op, 2 if op == "Max" else 1)
        )

    def _keys(self, attention: Node) -> int:
        """The outputs have the whole cache, if there is one."""
        for value in (
            attention.output(1),
            attention.input(0 if _projects(attention) else 1),
            attention.input(0),
        ):
            if len(shape := self.shape(value)) > 2:
                return shape[-2]
        return 1

    def _scores(self, attention: Node) -> int:
        data = self.shape(attention.input(0))
        heads = attention.attribute("num_heads") or attention.attribute("q_num_heads", 1)
        return math.prod(data[:-1]) * (heads if len(data) == 3 else 1) * self._keys(attention)

    @cached_property
    def peak_memory(self) -> int:
        """The most bytes of activations that are alive at once, with the main graph run in its own order."""
        graph = self._facts.graph
        owner: dict[Value, Value] = {}
        last: dict[Value, int] = {}
        for step, node in enumerate(graph.nodes):
            if node.is_op(*VIEWS) and (source := node.input(0)) and (view := node.output()):
                owner[view] = owner.get(source, source)
            for value in (*node.reads(), *filter(None, node.outputs)):
                stored = owner.get(value, value)
                last[stored] = max(last.get(stored, 0), len(graph.nodes) if value.is_output else step)
        steps = {node: step for step, node in enumerate(graph.nodes)}
        changes = [0] * (len(graph.nodes) + 2)
        for value, end in last.items():
            if self._facts.constants.tensor(value) is None:
                changes[steps.get(value.producer, 0) if value.producer else 0] += self.bytes(value)
                changes[end + 1] -= self.bytes(value)
        for node in graph.nodes:
            if "Attention" in node.op_type:  # its kernel holds the scores, and their weights
                changes[steps[node]] += (scratch := 8 * self._scores(node))
                changes[steps[node] + 1] -= scratch
        alive = peak = 0
        for change in changes:
            alive += change
            peak = max(peak, alive)
        return peak

    @cached_property
    def weight_bytes(self) -> int:
        values = (value for scope in self._facts.graph.scopes() for value in scope.values.values())
        return sum(self.bytes(value) for value in values if value.initializer is not None)


def _projects(attention: Node) -> bool:
    return bool(attention.domain) and attention.op_type in ("Attention", "QAttention")


def usual_size(facts: Facts, dim: InputDim) -> int:
    name, axis = dim.axes[0]
    rank = len(facts.types.shape(facts.graph.values[name]) or ())
    if "batch" in dim.name.lower() or (axis == 0 and rank > 1):
        return 1
    if rank >= 4:
        return 256
    return 512 if rank < 2 else 128


def require_foldable(facts: Facts) -> None:
    """ONNX Runtime computes every constant when it loads a model, however large a few bytes make it."""
    folded: set[Node | None] = set()
    total = 0
    for node in facts.nodes:
        if (
            not node.is_op("Constant")
            and node.inputs
            and all(v.producer in folded or facts.constants.tensor(v) is not None for v in node.reads())
        ):
            folded.add(node)
            if node.is_op(*_GROWING):
                shapes = [
                    facts.types.shape(value) or facts.shapes.static(value) or () for value in node.outputs
                ]
                total += sum(math.prod(size or 1 for size in shape) for shape in shapes)
            if total > MAX_FOLDED:
                raise ModelError(
                    f"{node} takes the model's computed constants past {MAX_FOLDED:,} elements; no "
                    "session is tried"
                )


def stored_bytes(model: Model) -> int:
    """Of all its weights and constants."""
    total = 0
    for tensor in all_tensors(model.proto):
        total += dtypes.bytes_of(dtypes.name_of(tensor.data_type), math.prod(tensor.dims)) or 0
    return total
