from collections.abc import Iterator

from onnxlint.facts import Facts
from onnxlint.facts.counting import counted_values, is_index
from onnxlint.facts.flow import MOVING_OPS
from onnxlint.findings import Severity
from onnxlint.fixers import skip_quantization
from onnxlint.fixers.quantized import Grid, grid_at
from onnxlint.model.graph import Node, Value
from onnxlint.rules import Problem, Rule, Subject
from onnxlint.rules.explanation import explain
from onnxlint.text import quote

EXPLANATION = explain(
    finds="""
    Sizes or indices were cast to float and then quantized like data, so they come back as other numbers.

    It is reported where they become integers again, and where the scale cannot tell whole numbers apart or
    reach 1. The scales of a Resize have a rule of their own, SHP009.
    """,
    why="""
    In 8 bits, 20 comes back as 19.96, which a Cast cuts down to 19. A size above those of the calibration is
    clipped. A class index that the calibration never saw becomes 0.
    """,
    fix_safety="""
    With `--unsafe-fixes`, `fix` leaves that arithmetic in float. That is unsafe, since values and sizes
    change. By hand, exclude those nodes from quantization.
    """,
)

_ROUNDING_OPS = ("Floor", "Ceil")
_QUANTIZERS = ("QuantizeLinear", "DequantizeLinear")


def check(subject: Subject) -> Iterator[Problem]:
    facts = subject.facts
    quantizers = facts.nodes_of("QuantizeLinear")
    counted = counted_values(facts, lambda value: is_index(facts, value)) if quantizers else set()
    explained: set[Node] = set()
    for node in quantizers:
        source, grid = facts.flow.source(node.input(0)), grid_at(facts, node, 1)
        if source not in counted or source is None or grid is None or node in explained:
            continue
        chain = _chain(facts, node, counted)
        if harm := _harm(facts, source, grid, chain):
            skipped = [each for each in chain if each.op_type == "QuantizeLinear"]
            explained.update(skipped)
            yield Problem(
                f"{quote(source.name)} is made from sizes or indices, and is quantized like data",
                node,
                source.name,
                because=harm,
                repair=skip_quantization.skip(facts, [*skipped, *_of_constants(facts, chain)]),
                cause=harm,
            )


def _chain(facts: Facts, start: Node, counted: set[Value]) -> list[Node]:
    """The arithmetic that follows, with the nodes that end it."""
    chain = [start]
    for node in chain:
        for value in filter(counted.__contains__, node.outputs):
            chain += [use.node for use in facts.flow.uses(value) if use.node not in chain]
    return chain


def _harm(facts: Facts, source: Value, grid: Grid, chain: list[Node]) -> str | None:
    for node in chain:
        is_cut_off = node.is_op("Cast") and facts.types.dtype(node.output()) in ("int32", "int64")
        if (is_cut_off or node.is_op(*_ROUNDING_OPS)) and grid.scale != 1:
            return f"it comes back only to within {grid.scale / 2:.2g}, and {node} makes a whole number of it"
    maker = facts.flow.producer(source)
    while maker and (maker.is_op(*MOVING_OPS) or maker.op_type in _QUANTIZERS):
        maker = facts.flow.producer(maker.input(0))
    if not (maker and maker.is_op("Cast")):
        return None
    if grid.span[1] < 0.5:
        return f"the quantized tensor ends at {grid.span[1]:.2g}, so each of them becomes 0"
    return f"one step is {grid.scale:.3g}, so neighbours become one number" if grid.scale > 1 else None


def _of_constants(facts: Facts, chain: list[Node]) -> list[Node]:
    """The graph may quantize a constant of that arithmetic too."""
    found = []
    for node in chain:
        for value in node.inputs:
            reader = facts.flow.producer(value, "DequantizeLinear")
            quantizer = facts.flow.producer(reader.input(0), "QuantizeLinear") if reader else None
            if quantizer and facts.constants.tensor(quantizer.input(0)) is not None:
                found.append(quantizer)
    return list(dict.fromkeys(found))


RULE = Rule(
    "QNT002",
    "quantized-indices",
    Severity.WARNING,
    EXPLANATION,
    check,
    fixers=(skip_quantization.FIXER,),
    is_universal=True,
    vagueness=2,
)
