"""The optimizer fuses a quantized Conv or Gemm, and ignores the scale of its bias.

The fused kernel assumes that the bias has the scale of the input times that of the weights, as ONNX
Runtime's own quantizer writes it. Other quantizers choose a scale of their own, and the bias is then off
by the ratio.
"""

from collections.abc import Iterator

import numpy as np

from onnxlint.facts import Facts
from onnxlint.fixers import block_fusion
from onnxlint.model.graph import Node, Use
from onnxlint.releases import span
from onnxlint.rules import Subject
from onnxlint.rules.optimizer.bug import Bug, rule

_LARGEST_BIAS = 2**20


def find(subject: Subject) -> Iterator[Bug]:
    facts, flow = subject.facts, subject.facts.flow
    for node in facts.nodes_of("Conv", "Gemm"):
        data, weights, bias = (flow.producer(node.input(at), "DequantizeLinear") for at in range(3))
        if not (data and weights and bias and _is_fused(facts, node, data, weights, bias)):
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
                span(fixed=27) if node.op_type == "Conv" else span(),
            )


def _is_fused(facts: Facts, node: Node, data: Node, weights: Node, bias: Node) -> bool:
    types = [facts.types.dtype(each.input(0)) for each in (data, weights, bias)]
    if types not in (["uint8", "uint8", "int32"], ["uint8", "int8", "int32"], ["int8", "int8", "int32"]):
        return False
    use = facts.flow.sole_use(node.output())
    if use and use.node.is_op("Relu"):
        use = facts.flow.sole_use(use.node.output(), "QuantizeLinear")
        lowest = -128 if types[0] == "int8" else 0
        use = use if use and facts.flow.scalar(use.node.input(2)) == lowest else None
    if use and use.node.op_type == "QuantizeLinear":
        return facts.types.dtype(use.node.output()) == types[0] and node.attribute("beta", 1) == 1
    return node.op_type == "Gemm" and node.attribute("beta", 1) == 1


RULE = rule("OPT011", "quantized-bias-scale", __doc__, find)
