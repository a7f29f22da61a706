from collections.abc import Iterator

from onnxlint.facts import Facts
from onnxlint.facts.flow import Flow
from onnxlint.fixers import block_fusion
from onnxlint.model.graph import Node, Use
from onnxlint.releases import Span, span
from onnxlint.rules import Subject
from onnxlint.rules.explanation import explain
from onnxlint.rules.optimizer.bug import Bug, Effect, one_of, rule
from onnxlint.rules.optimizer.readers import flow_at_fusion

EXPLANATION = explain(
    finds="""
    The optimizer moves a Transpose through a node that does not work in the other layout.
    """,
    why="""
    It does so to cancel the Transpose against a later one. A linear or cubic Resize then scales axes that its
    kernel cannot. The `axes` of a Resize or Pad are ignored as its other operands are reordered. And the
    scales of a quantization in blocks keep their old layout.
    """,
    fix_safety="""
    Safe. `fix` puts a node that only copies before the node, through which no Transpose is moved. By hand,
    create the session with the `disabled_optimizers` that the finding names.
    """,
)

Fault = tuple[Effect, str, Span]

_ELEMENTWISE = frozenset(
    """Abs Cast Ceil Celu Clip DequantizeLinear Erf Exp Floor Gelu HardSigmoid HardSwish LeakyRelu Log Neg
    QuantizeLinear Reciprocal Relu Round Selu Sigmoid Sign Softplus Softsign Sqrt Tanh
    Add Div Max Min Mul Pow PRelu Sub""".split()  # noqa: SIM905
)
_PASSED = _ELEMENTWISE | {"Concat", "Pad", "Resize", "Slice", "Softmax", "Split", "Tile", "Where"}
_IMAGE_PERMS = ([0, 3, 1, 2], [0, 2, 3, 1])
_OPTIMIZERS = ("TransposeOptimizer", "TransposeOptimizer_CPUExecutionProvider")
_MOST_STEPS = 32


def find(subject: Subject) -> Iterator[Bug]:
    facts, flow = subject.facts, flow_at_fusion(subject)
    if not facts.nodes_of("Transpose"):
        return
    for node in facts.nodes_of("Resize", "Pad", "QuantizeLinear", "DequantizeLinear"):
        if not (_is_suspect(node) and _is_moved_through(facts, flow, node)):
            continue
        transpose = _transpose_before(flow, node)
        perm = transpose.attribute("perm") if transpose else None
        if not perm or (node.is_op("Resize") and perm not in _IMAGE_PERMS):
            continue
        repair = block_fusion.firm_barrier(Use(node, 0))
        bugs = (
            Bug(
                node,
                effect,
                f"{transpose} is moved behind it, {because}",
                repair,
                _OPTIMIZERS,
                "extended" if node.is_op("Resize") else "basic",
                releases,
            )
            for effect, because, releases in _faults(facts, node, perm)
        )
        yield from one_of(subject, bugs)


def _is_suspect(node: Node) -> bool:
    if node.is_op("Resize"):
        return node.attribute("mode", "nearest") != "nearest" or "axes" in node.attributes
    return node.input(3) is not None if node.is_op("Pad") else bool(node.attribute("block_size"))


def _transpose_before(flow: Flow, node: Node) -> Node | None:
    """The Transpose that reaches the node's data, past elementwise nodes, and would not be needed there."""
    value = node.input(0)
    for _ in range(_MOST_STEPS):
        maker = flow.producer(value)
        if maker is None or flow.is_returned(value) or not flow.has_edge(node, value):
            return None
        if not flow.reading_ops(value) <= _PASSED | {"Shape", "Transpose"}:
            return None
        if maker.is_op("Transpose"):
            return maker
        computed = [operand for operand in maker.inputs if operand and not flow.is_constant(operand)]
        if maker.op_type not in _ELEMENTWISE or len(computed) != 1:
            return None
        value = computed[0]
    return None


def _is_moved_through(facts: Facts, flow: Flow, node: Node) -> bool:
    if node.attribute("mode") == "linear" and facts.types.dtype(node.input(0)) in ("int8", "uint8"):
        return True  # that kernel is faster with the channels last
    pending = [node]
    for _ in range(_MOST_STEPS):
        if not pending:
            break
        readers = [use.node for value in pending.pop(0).outputs for use in flow.uses(value)]
        if any(reader.is_op("Transpose") for reader in readers):
            return True
        pending += [reader for reader in readers if reader.op_type in _PASSED]
    return False


def _faults(facts: Facts, node: Node, perm: list[int]) -> Iterator[Fault]:
    if node.is_op("Resize") and node.attribute("axes") is None:
        yield from _resized_axes(facts, node, perm)
    elif node.is_op("Resize", "Pad"):
        yield from _named_axes(facts, node, perm)
    elif perm != sorted(perm):
        yield "run", "and the scales of its blocks are not transposed", span(19)


def _named_axes(facts: Facts, node: Node, perm: list[int]) -> Iterator[Fault]:
    given = facts.flow.constant(node.input(3)) if node.is_op("Pad") else None
    axes = node.attribute("axes") if given is None else given.ravel().tolist()
    because = "and its operands are reordered as if it had no axes"
    if axes is None:
        return
    if len(axes) < len(perm):
        fails_to_load_until = None
        if node.is_op("Pad"):
            fails_to_load_until = 27
        elif node.input(3) is None:
            fails_to_load_until = 17
        yield "load", because, span(fixed=fails_to_load_until)
        if fails_to_load_until:
            yield "run", because, span(fails_to_load_until)
    elif [axis % len(perm) for axis in axes] != sorted(perm):
        yield "wrong", because, span()
    elif node.is_op("Resize"):
        yield from _resized_axes(facts, node, perm)


def _resized_axes(facts: Facts, node: Node, perm: list[int]) -> Iterator[Fault]:
    mode = node.attribute("mode", "nearest")
    scales = facts.flow.constant(node.input(1 if node.opset < 11 else 2))
    effect: Effect = "load"
    if scales is not None and scales.size == len(perm):
        resized = {axis for axis, scale in enumerate(scales) if scale != 1}
    else:
        before, after = facts.types.shape(node.input(0)) or (), facts.types.shape(node.output()) or ()
        sizes = enumerate(zip(before, after, strict=False))
        resized = {axis for axis, (old, new) in sizes if old and new and old != new}
        effect = "run"
    moved = {perm[axis] for axis in resized}
    if mode == "nearest" or moved <= {2, 3} or not (resized <= {2, 3} or resized <= {1, 2}):
        return
    because = f"and the {mode} kernel cannot scale the axes {sorted(moved)}"
    if not moved <= {1, 2}:
        yield effect, because, span()
    elif mode == "cubic" and not node.attribute("antialias"):
        yield effect, because, span(fixed=22)


RULE = rule("OPT024", "moved-transpose", EXPLANATION, find)
