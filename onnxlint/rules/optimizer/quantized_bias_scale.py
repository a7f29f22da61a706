from collections.abc import Iterator

import numpy as np

from onnxlint.fixers import block_fusion
from onnxlint.model.graph import Node, Use
from onnxlint.releases import Span, span
from onnxlint.rules import Subject
from onnxlint.rules.explanation import explain
from onnxlint.rules.optimizer.bug import Bug, rule
from onnxlint.rules.optimizer.clamps import past_redundant_clamp
from onnxlint.rules.optimizer.readers import flow_at_fusion

EXPLANATION = explain(
    finds="""
    The optimizer fuses a quantized Conv or Gemm, and ignores the scale of its bias.
    """,
    why="""
    The fused kernel assumes that the bias has the scale of the input times that of the weights, as ONNX
    Runtime's own quantizer writes it. Other quantizers choose a scale of their own, and the bias is then off
    by the ratio.
    """,
    fix_safety="""
    Safe. `fix` stores the bias in the scale that the kernel assumes, where that changes none of its values.
    Otherwise it puts a node that only copies between the bias and its reader. By hand, create the session
    with `disabled_optimizers=["QDQSelectorActionTransformer"]`.
    """,
)

_LARGEST_BIAS = 2**20
_FUSED_TYPES = (["uint8", "uint8", "int32"], ["uint8", "int8", "int32"], ["int8", "int8", "int32"])
_CLAMP_BLOCKS_SINCE = 21  # a Relu or Clip that has one reader and cannot be dropped


def find(subject: Subject) -> Iterator[Bug]:
    facts, flow = subject.facts, subject.facts.flow
    for node in facts.nodes_of("Conv", "Gemm"):
        data, weights, bias = (flow.producer(node.input(at), "DequantizeLinear") for at in range(3))
        if not (data and weights and bias):
            continue
        types = [facts.types.dtype(each.input(0)) for each in (data, weights, bias)]
        if (releases := _fused_in(subject, node, types)) is None:
            continue
        arrays = [
            flow.constant(v, _LARGEST_BIAS) for v in (data.input(1), weights.input(1), *bias.inputs[:2])
        ]
        known = [array.astype(float).ravel() for array in arrays if array is not None]
        if len(known) < 4 or len({array.size for array in known} - {1}) > 1:
            continue
        assumed, real = known[0] * known[1], known[2] * known[3]
        if not np.allclose(known[2] * assumed, real, rtol=2e-2, atol=0):
            yield Bug(
                node,
                "wrong",
                f"{bias} has the scale {known[3][0]:.3g}, and the fused kernel assumes {assumed[0]:.3g}",
                block_fusion.requantize_bias(facts, bias, real, assumed)
                or block_fusion.barrier(facts, Use(node, 2)),
                ("QDQSelectorActionTransformer",),
                "extended",
                releases,
            )


def _fused_in(subject: Subject, node: Node, types: list[str | None]) -> Span | None:
    """The releases that fuse the node and get it wrong."""
    facts, flow, result = subject.facts, flow_at_fusion(subject), node.output()
    if types not in _FUSED_TYPES or node.attribute("beta", 1) != 1:
        return None
    releases = span(fixed=27) if node.op_type == "Conv" else span()
    readers = [past_redundant_clamp(subject, use.node) for use in flow.uses(result)]
    quantizers = [reader for reader in readers if reader.op_type == "QuantizeLinear"]
    if quantizers:
        is_fused = (
            quantizers == readers
            and flow.sole_use(result)
            and facts.types.dtype(readers[0].output()) == types[0]
        )
        return releases if is_fused else None
    if node.op_type == "Conv":
        return None
    clamp = flow.sole_use(result, "Relu", "Clip")
    return span(fixed=_CLAMP_BLOCKS_SINCE) if clamp and flow.sole_use(clamp.node.output()) else releases


RULE = rule("OPT011", "quantized-bias-scale", EXPLANATION, find)
