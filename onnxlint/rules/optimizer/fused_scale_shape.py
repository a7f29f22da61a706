from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from onnxlint.facts import Facts
from onnxlint.model.graph import Node
from onnxlint.releases import span
from onnxlint.rules import Subject
from onnxlint.rules.explanation import explain
from onnxlint.rules.optimizer.bug import Bug, Effect, one_of, rule
from onnxlint.rules.optimizer.qdq import FUSED_OPS, PRODUCTS, Group, groups
from onnxlint.text import quote

EXPLANATION = explain(
    finds="""
    The optimizer fuses a quantized node into a kernel that does not take the shape of its scales.
    """,
    why="""
    A node between DequantizeLinear and QuantizeLinear becomes one integer op, such as QLinearConv or
    QLinearAdd. Those take one scale for each activation, and some only as a scalar and not as `[1]`. Weights
    may have one for each output channel. Scales along another axis are refused, or taken for those of the
    output channels if there are as many. Older kernels also have demands on the zero points of such weights.
    """,
    fix_safety="""
    Safe. `fix` puts a node that only copies before the node, which then computes in float. By hand, create
    the session with `disabled_optimizers=["QDQSelectorActionTransformer"]`.
    """,
)


class Kernel(NamedTuple):
    fails_at: Effect
    checked_since: int | None = None
    """The release from which the optimizer looks at the scales first."""
    needs_scalars: bool = False


KERNELS = {
    "QLinearSigmoid": Kernel("load"),
    "QLinearLeakyRelu": Kernel("load"),
    "QLinearSoftmax": Kernel("load", 32),
    "QLinearAveragePool": Kernel("load", needs_scalars=True),
    "QLinearGlobalAveragePool": Kernel("run"),
    "QLinearAdd": Kernel("load", 32, needs_scalars=True),
    "QLinearMul": Kernel("load", 32, needs_scalars=True),
    "QLinearConcat": Kernel("load", 32),
    "QLinearWhere": Kernel("load"),
    "QLinearConv": Kernel("run"),
    "QLinearMatMul": Kernel("run", 32),
    "MatMulIntegerToFloat": Kernel("run"),
    "QGemm": Kernel("run", 28),
}


def find(subject: Subject) -> Iterator[Bug]:
    for group in groups(subject, *FUSED_OPS):
        if not group.not_8_bit(subject.facts):
            yield from one_of(subject, [*_activations(subject.facts, group), *_weights(subject.facts, group)])


def _activations(facts: Facts, group: Group) -> Iterator[Bug]:
    kernel = KERNELS[group.fused_op]
    for node in group.activations:
        for operand in filter(None, node.inputs[1:3]):
            shape = facts.types.shape(operand)
            if not shape or None in shape or (shape == (1,) and not kernel.needs_scalars):
                continue
            found = f"{quote(operand.name)} of {node} has the shape {list(shape)}"
            if group.fused_op == "QLinearSoftmax" and node is group.output:
                if _varies(facts, node):
                    yield from group.bug("wrong", f"which uses only the first scale, and {found}")
            else:
                wanted = "scalar scales and zero points" if kernel.needs_scalars else "one scale for a tensor"
                because = f"which takes only {wanted}, and {found}"
                yield from group.bug(kernel.fails_at, because, span(fixed=kernel.checked_since))


def _weights(facts: Facts, group: Group) -> Iterator[Bug]:
    node = group.inputs.get(1) if group.node.op_type in PRODUCTS else None
    if node is None:
        return
    shape, scales = facts.types.shape(node.input(0)), facts.types.shape(node.input(1))
    if not shape or not scales or scales == (1,) or None in scales:
        return
    checked = span(fixed=KERNELS[group.fused_op].checked_since)
    channels = 0 if group.node.is_op("Conv") or group.node.attribute("transB") else len(shape) - 1
    axis = node.attribute("axis", 1) % len(shape)
    if group.node.is_op("MatMul") and len(scales) == len(shape) > 1 and scales[-2:] == (1, shape[-1]):
        return  # one block for each column
    if len(scales) > 1:
        yield from group.bug("run", f"which does not take the blocks of {node}", checked)
    elif group.node.is_op("MatMul") and len(shape) > 2:
        yield from group.bug("run", f"which takes no scales along an axis of the batched {node}", checked)
    elif axis != channels and shape[channels] is not None:
        because = f"which takes scales along axis {channels} of the weights, and {node} has them along {axis}"
        if scales[0] != shape[channels]:
            yield from group.bug("run", because, checked)
        elif _varies(facts, node):
            yield from group.bug("wrong", because, span() if group.fused_op == "QGemm" else checked)
    yield from _channel_zero_points(facts, group, node)


def _channel_zero_points(facts: Facts, group: Group, weights: Node) -> Iterator[Bug]:
    zeros = facts.flow.constant(weights.input(2))
    if group.node.is_op("Gemm") and weights.input(2) is None:
        because = f"which needs a zero point for each scale, and {weights} has none"
        yield from group.bug("run", because, span(fixed=28))
    elif group.node.is_op("Conv") and zeros is not None and np.unique(zeros).size > 1:
        because = f"which needs the same zero point for all channels, and those of {weights} differ"
        yield from group.bug("run", because, span(fixed=27))


def _varies(facts: Facts, node: Node) -> bool:
    arrays = [facts.flow.constant(value) for value in node.inputs[1:3] if value]
    return any(array is None or np.unique(array).size > 1 for array in arrays)


RULE = rule("OPT014", "fused-scale-shape", EXPLANATION, find)
