from collections.abc import Iterator

from onnxlint.facts import Facts
from onnxlint.fixers import block_fusion
from onnxlint.model.graph import Node, Use
from onnxlint.releases import span
from onnxlint.rules import Subject
from onnxlint.rules.explanation import explain
from onnxlint.rules.optimizer.bug import Bug, rule
from onnxlint.rules.optimizer.qdq import groups, parameters

EXPLANATION = explain(
    finds="""
    The optimizer fails as it merges two pairs of QuantizeLinear and DequantizeLinear in a row.
    """,
    why="""
    - From 1.23 to 1.25 the merged scale gets the shape `[1]`, which the integer Add, Mul and AveragePool
      refuse.
    - Before 1.21 it throws as it compares a float scale with a float16 one.

    The optimized model does not load.
    """,
    fix_safety="""
    Safe. `fix` puts a node that only copies before the node that would be merged or compared. By hand, create
    the session with `disabled_optimizers=["DoubleQDQPairsRemover"]`.
    """,
)

_OPTIMIZERS = ("DoubleQDQPairsRemover",)


def find(subject: Subject) -> Iterator[Bug]:
    facts = subject.facts
    seconds: dict[Node, Node] = {}
    for first in facts.nodes_of("QuantizeLinear"):
        middle = _reader(facts, first, "DequantizeLinear")
        if middle is None:
            continue
        yield from _mixed_scales(facts, first, middle)
        second = _reader(facts, middle, "QuantizeLinear")
        if second and _is_rescaled(facts, first, middle, second):
            seconds |= dict.fromkeys([first, *(use.node for use in facts.flow.uses(second.output()))], second)
    if not seconds:
        return
    for group in groups(subject, "Add", "Mul", "AveragePool"):
        for second in dict.fromkeys(seconds[node] for node in group.activations if node in seconds):
            because = (
                f"it is merged with the pair before it into a scale of shape [1], and {group.node} "
                f"becomes {group.fused_op}, which takes only a scalar"
            )
            repair = block_fusion.barrier(facts, Use(second, 0))
            yield Bug(second, "load", because, repair, _OPTIMIZERS, "extended", span(23, 26))


def _reader(facts: Facts, node: Node, op_type: str) -> Node | None:
    use = facts.flow.sole_use(node.output(), op_type)
    return use.node if use else None


def _is_rescaled(facts: Facts, first: Node, middle: Node, second: Node) -> bool:
    one, other = parameters(facts, first), parameters(facts, second)
    if one is None or other is None or one == other or one[2] != other[2] or one != parameters(facts, middle):
        return False
    lasts = [use.node for use in facts.flow.uses(second.output())]
    is_pair = all(last.op_type == "DequantizeLinear" and parameters(facts, last) == other for last in lasts)
    return is_pair and not facts.flow.is_returned(second.output())


def _mixed_scales(facts: Facts, first: Node, last: Node) -> Iterator[Bug]:
    types = [facts.types.dtype(node.input(1)) for node in (first, last)]
    if types[0] == types[1] or None in types:
        return
    one, other = parameters(facts, first), parameters(facts, last)
    if one is None or other is None or one[1:] != other[1:]:
        return
    before = facts.flow.producer(first.input(0), "DequantizeLinear")
    is_second = (
        before
        and facts.flow.producer(before.input(0), "QuantizeLinear")
        and facts.flow.sole_use(before.output())
    )
    if is_second or _reader(facts, last, "QuantizeLinear"):
        releases = span(fixed=21)
    elif facts.flow.sole_use(last.output()):
        releases = span(19, 21)
    else:
        return
    because = f"its {types[1]} scale is read as {types[0]}, to compare it with that of {first}"
    yield Bug(last, "load", because, block_fusion.firm_barrier(Use(last, 0)), _OPTIMIZERS, releases=releases)


RULE = rule("OPT020", "double-pair", EXPLANATION, find)
