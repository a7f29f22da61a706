from collections.abc import Iterator

from onnxlint.facts import Facts
from onnxlint.facts.types import Shape
from onnxlint.fixers import block_fusion
from onnxlint.model.graph import Node, Use
from onnxlint.releases import span
from onnxlint.rules import Subject
from onnxlint.rules.explanation import explain
from onnxlint.rules.optimizer.bug import Bug, rule
from onnxlint.rules.optimizer.readers import flow_at_fusion

EXPLANATION = explain(
    finds="""
    The optimizer fuses a scaled MatMulInteger into a kernel that scales the bias too, or lacks its types.
    """,
    why="""
    MatMulInteger, Cast, Mul and Add become MatMulIntegerToFloat. That kernel applies one scale for the data
    and one for each column before the bias, and any other scale after it. So a scale for each row, as in
    per-token quantization, or one with more dims than the weights, multiplies the bias. It also has no form
    for int8 data with uint8 weights.
    """,
    fix_safety="""
    Safe. `fix` puts a node that only copies before the Add, or before the Mul where the types have no kernel.
    By hand, create the session with `disabled_optimizers=["MatMulIntegerToFloatFusion"]`.
    """,
)

_FUSED = "it is fused with the nodes after it into MatMulIntegerToFloat"
_OPTIMIZERS = ("MatMulIntegerToFloatFusion",)
_ONE_NUMBER = ((), (1,))


def find(subject: Subject) -> Iterator[Bug]:
    facts, flow = subject.facts, flow_at_fusion(subject)
    for node in facts.nodes_of("MatMulInteger"):
        cast = flow.sole_use(node.output(), "Cast")
        scaling = flow.sole_use(cast.node.output(), "Mul") if cast else None
        if scaling is None or facts.types.dtype(scaling.node.output()) != "float":
            continue
        scales = flow.producer(scaling.node.input(1 - scaling.position), "Mul")
        if scales is None or not flow.sole_use(scales.output()):
            continue
        add = flow.sole_use(scaling.node.output(), "Add")
        if [facts.types.dtype(value) for value in node.inputs[:2]] == ["int8", "uint8"]:
            because = f"{_FUSED}, which has no kernel for int8 data with uint8 weights"
            repair = block_fusion.barrier(facts, scaling)
            bug = Bug(node, "load", because, repair, _OPTIMIZERS, "extended", span(24))
        elif add and _is_applied_late(facts, node, scales) and _is_fused_bias(facts, add):
            because = f"{_FUSED}, which applies scales of these shapes after the bias of {add.node}"
            bug = Bug(node, "wrong", because, block_fusion.barrier(facts, add), _OPTIMIZERS, "extended")
        else:
            continue
        # A product of constants is folded first. This is asked last, as it takes the symbolic shapes.
        if not flow.is_constant(scales.output()):
            yield bug


def _is_applied_late(facts: Facts, product: Node, scales: Node) -> bool:
    one, other, weights = (facts.types.shape(value) for value in (*scales.inputs[:2], product.input(1)))
    if one is None or other is None or weights is None or (None,) in (one, other):
        return False
    if one in _ONE_NUMBER:
        return not _may_be_per_column(other, weights)
    return other not in _ONE_NUMBER or not _may_be_per_column(one, weights)


def _may_be_per_column(scale: Shape, weights: Shape) -> bool:
    if scale in _ONE_NUMBER or (len(scale), len(weights)) == (1, 2):
        return True
    wanted = (*weights[:-2], 1, *weights[-1:])
    if len(scale) != len(wanted):
        return False
    return all(size == fit or None in (size, fit) for size, fit in zip(scale, wanted, strict=True))


def _is_fused_bias(facts: Facts, add: Use) -> bool:
    """Zeros come to no harm."""
    value = facts.flow.source(add.node.input(1 - add.position))
    shape, bias = facts.types.shape(value), facts.constants.array(value)
    if facts.constants.tensor(value) is None or not shape or set(shape[:-1]) - {1} or shape[-1] == 1:
        return False
    return bias is None or bool(bias.any())


RULE = rule("OPT044", "bias-before-scale", EXPLANATION, find)
