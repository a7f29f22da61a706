from collections.abc import Iterator

from onnxlint.facts import Facts
from onnxlint.fixers import block_fusion
from onnxlint.model.graph import Node, Use
from onnxlint.releases import Span, span
from onnxlint.rules import Subject
from onnxlint.rules.explanation import explain
from onnxlint.rules.optimizer.bug import Bug, Effect, one_of, rule
from onnxlint.rules.optimizer.norms import follows_residual
from onnxlint.rules.optimizer.readers import flow_at_fusion
from onnxlint.text import quote

EXPLANATION = explain(
    finds="""
    The optimizer fuses an Add and a LayerNormalization into a kernel that does less.
    """,
    why="""
    SkipLayerNormalization always normalizes the last axis, does not broadcast a scale or bias of `[1]`, and
    before 1.30 is made even where the mean or the inverse deviation is read. The optimized model fails to
    run, or gives wrong values.
    """,
    fix_safety="""
    Safe. `fix` puts a node that only copies between the Add and the LayerNormalization. By hand, create the
    session with `disabled_optimizers=["SkipLayerNormFusion"]`.
    """,
)

_BROADCASTS_SINCE = 24  # before, LayerNormalization itself refuses such a scale


def find(subject: Subject) -> Iterator[Bug]:
    facts = subject.facts
    for node in facts.nodes_of("LayerNormalization"):
        faults = list(_faults(facts, node))
        if faults and follows_residual(facts, flow_at_fusion(subject), node):
            repair = block_fusion.barrier(facts, Use(node, 0))
            fused = "it is fused with the Add before it into SkipLayerNormalization"
            bugs = (
                Bug(
                    node,
                    effect,
                    f"{fused}, {because}",
                    repair,
                    ("SkipLayerNormFusion",),
                    "extended",
                    releases,
                )
                for effect, because, releases in faults
            )
            yield from one_of(subject, bugs)


def _faults(facts: Facts, node: Node) -> Iterator[tuple[Effect, str, Span]]:
    shape = facts.types.shape(node.input(0))
    operands = [facts.types.shape(value) for value in node.inputs[1:] if value]
    if not shape or len(shape) != 3 or any(operand is None or len(operand) != 1 for operand in operands):
        return
    axis, width = node.attribute("axis", -1), shape[-1]
    if set(shape[axis:-1]) - {1}:
        because = f"which normalizes only the last axis, and not all from axis {axis}"
        if operands[0] == (width,):
            yield "wrong", because, span(_BROADCASTS_SINCE)
        elif width:
            yield "run", because, span()
    elif (1,) in operands and width and width > 1:
        yield "run", "which does not broadcast a scale or bias of [1]", span(_BROADCASTS_SINCE)
    for value in node.outputs[1:]:
        if value and (value.uses or value.is_output):
            yield (
                "run" if value.uses else "wrong",
                f"which does not compute {quote(value.name)}",
                span(fixed=30),
            )


RULE = rule("OPT023", "residual-norm", EXPLANATION, find)
