"""Find the layer and RMS normalizations that a graph spells out in simple ops, as the optimizer does.

Like the optimizer, this looks at the ops and how they are connected, and not at what they compute.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from onnx import TypeProto

from onnxlint.facts import Facts
from onnxlint.facts.flow import Flow
from onnxlint.facts.types import Shape
from onnxlint.model.graph import Node, Use, Value
from onnxlint.rules import Subject
from onnxlint.rules.optimizer.readers import flow_at_fusion
from onnxlint.target import OptLevel

EARLY_SINCE = 20
"""From this release and opset 17, a layer normalization is fused before the nodes are placed."""


@dataclass(frozen=True)
class Norm:
    square: Node
    variance: Node
    epsilon: Use
    """Where the epsilon enters."""
    division: Node
    gain: Use
    bias: Use | None
    mean: Node | None
    """The ReduceMean that is subtracted first. Only a layer normalization has this and a bias."""
    axes: list[int]

    @property
    def is_centred(self) -> bool:
        return self.mean is not None

    def is_fused_early(self, subject: Subject) -> bool:
        return self.is_centred and self.square.opset >= 17 and subject.target.release.minor >= EARLY_SINCE

    def level(self, subject: Subject) -> OptLevel:
        return "basic" if self.is_fused_early(subject) else "extended"

    def optimizers(self, subject: Subject) -> tuple[str, ...]:
        """What is left of a layer normalization would be fused as an RMS one."""
        if not self.is_centred:
            return ("SimplifiedLayerNormFusion",)
        if subject.target.release.minor >= EARLY_SINCE:
            return ("SimplifiedLayerNormFusion", "LayerNormFusionL1", "LayerNormFusionL2")
        return ("SimplifiedLayerNormFusion", "LayerNormFusion")


def spelled_out(subject: Subject) -> Iterator[Norm]:
    flow = flow_at_fusion(subject)
    for square in subject.facts.nodes_of("Pow"):
        steps = _steps_after(flow, square)
        if steps is None:
            continue
        variance, guard, _, division, product = steps
        data, divided = flow.source(square.input(0)), flow.source(division.node.input(1 - division.position))
        shift = flow.sole_use(product.node.output(), "Add")
        mean = _subtracted_mean(flow, data, divided) if shift else None
        if shift and _shape(subject, _other(shift)) != _shape(subject, _other(product)):
            mean = None
        if mean is None and (divided is not data or division.position == 0):
            continue
        bias = _other(shift) if shift and mean else None
        axes = axes_of(flow, variance.node)
        yield Norm(square, variance.node, _other(guard), division.node, _other(product), bias, mean, axes)


def axes_of(flow: Flow, reduction: Node) -> list[int]:
    given = flow.constant(reduction.input(1))
    return list(reduction.attribute("axes", []) if given is None else given.ravel().tolist())


def _shape(subject: Subject, use: Use) -> Shape | None:
    return subject.facts.types.shape(use.node.input(use.position))


def _other(use: Use) -> Use:
    return Use(use.node, 1 - use.position)


def _steps_after(flow: Flow, square: Node) -> list[Use] | None:
    steps, value = [], square.output()
    for op_type in ("ReduceMean", "Add", "Sqrt", "Div", "Mul"):
        use = flow.sole_use(value)
        if use and op_type == "Mul" and use.node.is_op("Cast"):
            use = flow.sole_use(use.node.output())
        if use is None or not use.node.is_op(op_type):
            return None
        steps.append(use)
        value = use.node.output()
    return steps


def _subtracted_mean(flow: Flow, squared: Value | None, divided: Value | None) -> Node | None:
    """Exporters write the difference once, or once for each of its two readers."""
    one, other = flow.producer(squared, "Sub"), flow.producer(divided, "Sub")
    if one is None or other is None or flow.is_returned(squared):
        return None
    operands = [flow.source(one.input(at)) for at in (0, 1)]
    if operands != [flow.source(other.input(at)) for at in (0, 1)] or flow.use_count(squared) > 2:
        return None
    for centre, data in (operands[::-1], operands):
        mean = flow.producer(centre, "ReduceMean")
        if mean and flow.source(mean.input(0)) is data:
            return mean if flow.reading_ops(centre) == {"Sub"} and not flow.is_returned(centre) else None
    return None


def follows_residual(facts: Facts, flow: Flow, node: Node) -> bool:
    """Whether a LayerNormalization is fused with the Add before it."""
    add = flow.producer(node.input(0), "Add")
    if add is None or flow.sole_use(add.output()) is None or facts.types.dtype(add.output()) != "float":
        return False
    one, other = _dims(facts, add.input(0)), _dims(facts, add.input(1))
    return len(one) == 3 and one == other and all(size not in (0, "?") for size in one)


def _dims(facts: Facts, value: Value | None) -> list[str | int]:
    """The names or sizes that ONNX Runtime infers."""
    proto = facts.types.of(value) or TypeProto()
    return [dim.dim_param or dim.dim_value for dim in proto.tensor_type.shape.dim]
