"""Find the nodes that the optimizer fuses with the DequantizeLinear and QuantizeLinear around them."""

from collections.abc import Iterator
from dataclasses import dataclass

from onnxlint.facts import Facts
from onnxlint.facts.flow import graph_of
from onnxlint.fixers import Repair, block_fusion
from onnxlint.model.graph import Node, Use, Value
from onnxlint.releases import EVERY_RELEASE, Span
from onnxlint.rules import Subject
from onnxlint.rules.optimizer.bug import Bug, Effect
from onnxlint.rules.optimizer.clamps import past_redundant_clamp
from onnxlint.rules.optimizer.readers import consumer_count, flow_at_fusion

SELECTOR = ("QDQSelectorActionTransformer",)
MOVES = ("Reshape", "Transpose", "Squeeze", "Unsqueeze", "Slice", "MaxPool")
"""The ops across which the optimizer repeats a quantization that has one scale."""
PRODUCTS = ("Conv", "MatMul", "Gemm")
FUSED_OPS = (
    *("Sigmoid", "LeakyRelu", "Softmax", "AveragePool", "GlobalAveragePool"),
    *("Add", "Mul", "Concat", "Where", *PRODUCTS),
)
_NEVER_FUSED_TYPES = ("int16", "uint16", "int4", "uint4", None)
_QUANTIZES_WEIGHTS_SINCE = 21
_MOST_MOVES = 8


@dataclass(frozen=True)
class Group:
    node: Node
    inputs: dict[int, Node]
    """By position, the DequantizeLinear nodes. The optimizer quantizes float weights that lack one."""
    output: Node | None
    """The QuantizeLinear. A MatMul or Gemm is fused without one too."""
    since: int = 0
    """The first minor release that fuses it."""

    @property
    def fused_op(self) -> str:
        if self.node.op_type == "Gemm":
            return "QGemm"
        return f"QLinear{self.node.op_type}" if self.output else "MatMulIntegerToFloat"

    @property
    def activations(self) -> list[Node]:
        """The nodes that give the quantization of all but weights and bias."""
        is_product = self.node.op_type in PRODUCTS
        inputs = [self.inputs[0]] if is_product else list(self.inputs.values())
        return [*inputs, self.output] if self.output else inputs

    def not_8_bit(self, facts: Facts) -> Node | None:
        """The first of the nodes, but for that of the bias, whose type no integer op takes."""
        nodes = [*self.activations, self.inputs.get(1)]
        return next(
            (n for n in nodes if n and facts.types.dtype(quantized_value(n)) not in ("int8", "uint8")), None
        )

    def barrier(self) -> Repair | None:
        # With only its data behind a copy, a matrix product would still be fused with its weights.
        position = 1 if self.node.is_op("MatMul", "Gemm") and 1 in self.inputs else min(self.inputs)
        return block_fusion.firm_barrier(Use(self.node, position))

    def bug(self, effect: Effect, because: str, releases: Span = EVERY_RELEASE) -> Iterator[Bug]:
        """Nothing if the bug was mended before the group was first fused."""
        first = max(releases.first, releases.first._replace(minor=self.since, patch=0))
        if releases.fixed is None or first < releases.fixed:
            because = f"it becomes {self.fused_op}, {because}"
            yield Bug(
                self.node, effect, because, self.barrier(), SELECTOR, "extended", Span(first, releases.fixed)
            )


def groups(subject: Subject, *op_types: str) -> Iterator[Group]:
    if not subject.facts.nodes_of("DequantizeLinear"):
        return
    for node in subject.facts.nodes_of(*op_types):
        group = None if node.domain else _group(subject, node)
        if group and _types_fit(subject, group):
            yield group


def _group(subject: Subject, node: Node) -> Group | None:
    facts = subject.facts
    first = 1 if node.is_op("Where") else 0  # a condition is not quantized
    positions = [at for at, value in enumerate(node.inputs) if value and at >= first]
    found = {at: dequantizer(facts, Use(node, at)) for at in positions}
    inputs = {at: maker for at, maker in found.items() if maker}
    if first not in inputs:
        return None
    output = quantizer(subject, node)
    if output is None and not (node.is_op("MatMul", "Gemm") and _stays_float(subject, node)):
        return None
    missing = [at for at in positions if at not in inputs]
    if not missing:
        return Group(node, inputs, output)
    is_completed = output and node.is_op("Conv", "Gemm") and has_one_scale(facts, inputs[0])
    if is_completed and all(_is_stored_float(facts, node, at) for at in missing):
        return Group(node, inputs, output, _QUANTIZES_WEIGHTS_SINCE)
    return None


def _is_stored_float(facts: Facts, node: Node, position: int) -> bool:
    value = node.input(position)
    has_right_rank = position == 1 or len(facts.types.shape(value) or ()) == 1
    return has_right_rank and facts.types.dtype(value) == "float" and facts.flow.is_constant(value)


def _stays_float(subject: Subject, node: Node) -> bool:
    """Whether it is fused into an op that gives floats."""
    flow = flow_at_fusion(subject)
    if "QuantizeLinear" in flow.reading_ops(node.output()):
        return False
    add = flow.sole_use(node.output(), "Add")
    if add and node.is_op("MatMul") and _becomes_gemm(subject, node, add):
        return False
    return not is_blocked_by_clamp(subject, node)


def is_blocked_by_clamp(subject: Subject, node: Node) -> bool:
    """From 1.21, a Relu or Clip that has one reader and cannot be dropped keeps a node from being fused."""
    flow = flow_at_fusion(subject)
    clamp = flow.sole_use(node.output(), "Relu", "Clip")
    return subject.target.release.minor >= 21 and bool(clamp and flow.sole_use(clamp.node.output()))


def _becomes_gemm(subject: Subject, matmul: Node, add: Use) -> bool:
    """Whether a MatMul and the Add that reads it are joined first."""
    shape = subject.facts.types.shape
    data, weights = shape(matmul.input(0)), shape(matmul.input(1))
    bias = shape(add.node.input(1 - add.position))
    if data is None or weights is None or len(weights) != 2 or not bias:
        return False
    if len(data) == 2:
        return len(bias) <= 2 and bias[-1] == weights[1]
    return subject.target.release.minor >= 21 and None not in data and bias == weights[1:]


def dequantizer(facts: Facts, use: Use) -> Node | None:
    """The DequantizeLinear of the same graph that gives an operand, also from before some moves."""
    value = use.node.input(use.position)
    for moves in range(_MOST_MOVES):
        maker = facts.flow.producer(value)
        if maker is None or graph_of(maker.scope) is not graph_of(use.node.scope):
            return None
        if maker.op_type == "DequantizeLinear":
            return maker if moves == 0 or is_repeated(facts, maker) else None
        if not maker.is_op(*MOVES):
            return None
        value = maker.input(0)
    return None


def quantizer(subject: Subject, node: Node) -> Node | None:
    """The QuantizeLinear that alone reads the result, also after a redundant clamp or some moves."""
    flow, value = flow_at_fusion(subject), node.output()
    for moves in range(_MOST_MOVES):
        use = flow.sole_use(value)
        if use is None or use.position:
            return None
        reader = past_redundant_clamp(subject, use.node)
        if reader.op_type == "QuantizeLinear":
            return reader if moves == 0 or is_repeated(subject.facts, reader) else None
        if not reader.is_op(*MOVES):
            return None
        value = reader.output()
    return None


def has_one_scale(facts: Facts, node: Node) -> bool:
    return facts.types.shape(node.input(1)) in ((), (1,))


def is_repeated(facts: Facts, node: Node) -> bool:
    """Whether the optimizer repeats this QuantizeLinear or DequantizeLinear across moves."""
    return has_one_scale(facts, node) and all(facts.flow.is_constant(v) for v in node.inputs[1:] if v)


def quantized_value(node: Node) -> Value | None:
    return node.input(0) if node.op_type == "DequantizeLinear" else node.output()


def partner(subject: Subject, node: Node) -> Node | None:
    """The other half of a QuantizeLinear and DequantizeLinear that only have each other."""
    flow = flow_at_fusion(subject)
    first = node if node.op_type == "QuantizeLinear" else flow.producer(node.input(0), "QuantizeLinear")
    use = flow.sole_use(first.output(), "DequantizeLinear") if first else None
    if first is None or use is None:
        return None
    # Each reader of a DequantizeLinear gets its own copy of it.
    if consumer_count(flow, use.node.output()) > 1:
        return None
    return use.node if node is first else first


def is_made_unsigned(subject: Subject, node: Node) -> bool:
    """On x86-64, an int8 pair with one zero point becomes a uint8 pair before anything is fused."""
    facts = subject.facts
    other = partner(subject, node) if facts.types.dtype(node.input(2)) == "int8" else None
    if other is None or "QDQS8ToU8Transformer" in subject.target.session.disabled_optimizers:
        return False
    zero = facts.flow.scalar(node.input(2))
    return zero is not None and zero == facts.flow.scalar(other.input(2))


def type_at_fusion(subject: Subject, node: Node) -> str | None:
    return "uint8" if is_made_unsigned(subject, node) else subject.facts.types.dtype(quantized_value(node))


def _types_fit(subject: Subject, group: Group) -> bool:
    facts, node = subject.facts, group.node
    data, *others = (type_at_fusion(subject, each) for each in group.activations)
    if data in _NEVER_FUSED_TYPES or any(other != data for other in others):
        return False
    if facts.types.dtype(node.output()) != "float" and not _has_half_kernel(subject, node):
        return False
    if node.op_type not in PRODUCTS:
        return True
    weights = type_at_fusion(subject, group.inputs[1]) if 1 in group.inputs else "int8"
    if weights in _NEVER_FUSED_TYPES or (data == "int8" and (weights != data or node.op_type != "Gemm")):
        return False
    if node.input(2) and node.attribute("beta", 1) != 1:
        return False
    return 2 not in group.inputs or facts.types.dtype(group.inputs[2].input(0)) == "int32"


def _has_half_kernel(subject: Subject, node: Node) -> bool:
    """Only nodes that the CPU takes as they are get fused, and most float16 ones wait for Casts."""
    return node.is_op("Concat") or (node.is_op("MatMul", "Gemm") and subject.target.release.minor == 29)


def parameters(facts: Facts, node: Node) -> tuple[float, float, str | None] | None:
    """The scale, the zero point and the quantized type, where it has one constant for each."""
    scale, zero = facts.flow.scalar(node.input(1)), facts.flow.scalar(node.input(2))
    return None if scale is None or zero is None else (scale, zero, facts.types.dtype(node.input(2)))
