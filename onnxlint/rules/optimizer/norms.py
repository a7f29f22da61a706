"""Find the layer and RMS normalizations that a graph spells out in simple ops, as the optimizer does."""

from collections.abc import Iterator
from dataclasses import dataclass

from onnxlint.model.graph import Node, Use
from onnxlint.rules import Subject
from onnxlint.rules.optimizer.readers import flow_at_fusion


@dataclass(frozen=True)
class Norm:
    square: Node
    gain: Use
    """Where the gain enters."""
    bias: Use | None
    is_centred: bool
    axes: int


def spelled_out(subject: Subject) -> Iterator[Norm]:
    facts, flow = subject.facts, flow_at_fusion(subject)
    for square in facts.nodes_of("Pow"):
        steps = [Use(square, 0)]
        for op_type in ("ReduceMean", "Add", "Sqrt", "Div", "Mul"):
            use = flow.sole_use(steps[-1].node.output())
            use = (
                flow.sole_use(use.node.output())
                if use and op_type == "Mul" and use.node.is_op("Cast")
                else use
            )
            if use is None or not use.node.is_op(op_type):
                break
            steps.append(use)
        else:
            if flow.source(steps[4].node.input(0)) is not flow.source(square.input(0)):
                continue
            centre, shift = (
                flow.producer(square.input(0), "Sub"),
                flow.sole_use(steps[5].node.output(), "Add"),
            )
            is_centred = bool(shift and centre and flow.producer(centre.input(1), "ReduceMean"))
            given = flow.constant(steps[1].node.input(1))
            axes = len(steps[1].node.attribute("axes", [])) if given is None else given.size
            bias = Use(shift.node, 1 - shift.position) if shift and is_centred else None
            yield Norm(square, Use(steps[5].node, 1 - steps[5].position), bias, is_centred, axes)
