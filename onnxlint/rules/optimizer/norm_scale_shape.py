from collections.abc import Iterator

import numpy as np

from onnxlint.facts import Facts
from onnxlint.fixers import block_fusion
from onnxlint.model.graph import Node, Use
from onnxlint.releases import Release, Span, span
from onnxlint.rules import Subject
from onnxlint.rules.explanation import explain
from onnxlint.rules.optimizer.bug import Bug, rule
from onnxlint.rules.optimizer.norms import Norm, follows_residual, spelled_out
from onnxlint.rules.optimizer.readers import flow_at_fusion

EXPLANATION = explain(
    finds="""
    The optimizer fuses a normalization into a kernel that does not broadcast its scale or bias.
    """,
    why="""
    An Add and a LayerNormalization become SkipLayerNormalization, which needs both to be 1-D. A normalization
    that is spelled out becomes one node, which needs both to be as long as the normalized dim, and not `[1]`.
    Every run of the optimized model fails.
    """,
    fix_safety="""
    Safe. `fix` makes a constant scale or bias 1-D, or repeats it to the length of the dim. Otherwise it puts
    a node that only copies between the nodes that would be fused. By hand, create the session with the
    `disabled_optimizers` that the finding names.
    """,
)

_LARGEST_SCALE = 2**20


def find(subject: Subject) -> Iterator[Bug]:
    facts = subject.facts
    for node in facts.nodes_of("LayerNormalization"):
        odd = [at for at in (1, 2) if len(facts.types.shape(node.input(at)) or (1,)) > 1]
        if odd and follows_residual(facts, flow_at_fusion(subject), node):
            yield _skip(facts, node, odd)
    for norm in spelled_out(subject):
        yield from _single_number(subject, norm)


def _skip(facts: Facts, node: Node, odd: list[int]) -> Bug:
    arrays = {at: facts.flow.constant(node.input(at), _LARGEST_SCALE) for at in odd}
    flat = {at: a.ravel() for at, a in arrays.items() if a is not None and a.size == a.shape[-1]}
    repair = block_fusion.barrier(facts, Use(node, 0))
    if len(flat) == len(odd) and node.attribute("axis", -1) in (-1, 2):
        repair = block_fusion.with_constants(node, flat, f"make the scale and bias of {node} 1-D")
    because = (
        "it is fused with the Add before it, and that kernel rejects the shape "
        f"{facts.shapes.describe(node.input(odd[0]))}"
    )
    return Bug(node, "run", because, repair, ("SkipLayerNormFusion",), "extended", Span(fixed=Release(24, 3)))


def _single_number(subject: Subject, norm: Norm) -> Iterator[Bug]:
    facts, node = subject.facts, norm.gain.node
    uses = [norm.gain, *filter(None, [norm.bias])]
    shapes = [facts.types.shape(use.node.input(use.position)) for use in uses]
    width = (facts.shapes.of(node.output()) or (1,))[-1]
    if (
        len(norm.axes) != 1
        or (1,) not in shapes
        or any(len(shape or ()) != 1 for shape in shapes)
        or width == 1
    ):
        return
    use = uses[shapes.index((1,))]
    array = facts.flow.constant(use.node.input(use.position))
    repair = block_fusion.barrier(facts, Use(node, 1 - norm.gain.position))
    if array is not None and isinstance(width, int):
        summary = f"repeat the constant of {use.node} {width} times"
        repair = block_fusion.with_constants(use.node, {use.position: np.repeat(array, width)}, summary)
    first = 0
    if facts.types.dtype(node.output()) == "float16":
        first = 20 if norm.is_centred and node.opset >= 17 else 23
    because = "the normalization around it is fused into one node, whose kernel does not broadcast a [1]"
    yield Bug(
        use.node, "run", because, repair, norm.optimizers(subject), norm.level(subject), span(first, 24)
    )


RULE = rule("OPT012", "norm-scale-shape", EXPLANATION, find)
