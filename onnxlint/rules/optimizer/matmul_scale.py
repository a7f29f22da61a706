import math
from collections.abc import Iterator

import numpy as np

from onnxlint.facts import Facts
from onnxlint.fixers import block_fusion
from onnxlint.model.graph import Node, Use
from onnxlint.releases import span
from onnxlint.rules import Subject
from onnxlint.rules.explanation import explain
from onnxlint.rules.optimizer.bug import Bug, Effect, rule
from onnxlint.rules.optimizer.readers import flow_at_fusion

EXPLANATION = explain(
    finds="""
    The optimizer moves a constant factor into a MatMul, and loses its precision or its dims.
    """,
    why="""
    From 1.26 it does so for doubles too, and keeps the factor as a float. Before 1.23 it also drops the dims
    that a factor such as `[1, 1, 1]` adds to the result.
    """,
    fix_safety="""
    Safe. `fix` puts a node that only copies between the MatMul and the Mul or Div. By hand, create the
    session with `disabled_optimizers=["MatMulScaleFusion"]`.
    """,
)

_OPTIMIZERS = ("MatMulScaleFusion",)


def find(subject: Subject) -> Iterator[Bug]:
    facts, flow = subject.facts, flow_at_fusion(subject)
    for matmul in facts.nodes_of("MatMul"):
        dtype = facts.types.dtype(matmul.output())
        if matmul.opset < 9 or dtype not in ("float", "double"):
            continue
        neighbours = [
            (flow.producer(value, "Mul", "Div"), Use(matmul, at)) for at, value in enumerate(matmul.inputs)
        ]
        if after := flow.sole_use(matmul.output(), "Mul", "Div"):
            neighbours.append((after.node, after))
        for node, between in neighbours:
            if node and (position := _factor_position(facts, node)) is not None:
                yield from _bugs(facts, matmul, Use(node, position), between)


def _factor_position(facts: Facts, node: Node) -> int | None:
    positions = (1,) if node.is_op("Div") else (0, 1)
    for position in positions:
        shape, other = (facts.types.shape(node.input(at)) for at in (position, 1 - position))
        if shape is None or other is None or set(shape) - {1}:
            continue
        is_suspect = len(shape) > len(other) or facts.types.dtype(node.output()) == "double"
        if is_suspect and facts.flow.scalar(node.input(position)) is not None:
            return None if facts.flow.is_constant(node.input(1 - position)) else position
    return None


def _bugs(facts: Facts, matmul: Node, factor: Use, between: Use) -> Iterator[Bug]:
    node, position = factor
    own, other = facts.types.shape(node.input(position)) or (), facts.types.shape(node.input(1 - position))
    if not other:
        return
    repair = block_fusion.barrier(facts, between)
    if facts.types.dtype(node.output()) == "float":
        ranks = [len(facts.types.shape(matmul.input(at)) or ()) for at in (0, 1)]
        is_hidden = between.node is matmul and len(other) > 1 and ranks[1 - between.position] >= len(own)
        if len(own) > len(other) and not is_hidden:
            because = f"it is moved into {matmul}, without the dims that its factor adds"
            yield Bug(node, "wrong", because, repair, _OPTIMIZERS, "extended", span(fixed=23))
        return
    number = facts.flow.scalar(node.input(position))
    if not number or len(own) > len(other) or not math.isfinite(number):
        return
    with np.errstate(all="ignore"):
        kept = float(np.float32(number) if node.is_op("Mul") else np.float32(1) / np.float32(number))
    exact = number if node.is_op("Mul") else 1 / number
    if not math.isclose(kept, exact, rel_tol=1e-10):
        effect: Effect = "wrong" if math.isfinite(kept) else "load"
        because = f"it is moved into {matmul}, where its factor {exact!r} becomes the float {kept!r}"
        yield Bug(node, effect, because, repair, _OPTIMIZERS, "extended", span(26, 32))


RULE = rule("OPT026", "matmul-scale", EXPLANATION, find)
