"""ONNX Runtime merges pairs of QuantizeLinear and DequantizeLinear in a row, and rounds once on purpose.

The first quantized tensor keeps its name and gets another scale, so its integers cannot be compared.
"""

from collections.abc import Mapping

import numpy as np

from onnxlint.facts import Facts
from onnxlint.model.graph import Node
from onnxlint.model.tensors import Array
from onnxlint.runtime.session import Outputs

MERGER = "DoubleQDQPairsRemover"


def are_merged_well(written: Facts, optimized: Facts, wanted: Mapping[str, Array], got: Outputs) -> bool:
    """Whether pairs were merged, and each result is within a step of each pair that it stands for."""
    verdicts = []
    for merged in optimized.nodes_of("QuantizeLinear"):
        name = merged.proto.output[0]
        value = written.graph.values.get(name)
        row = _row_from(written, value.producer) if value and value.producer else []
        scale = optimized.flow.scalar(merged.input(1))
        if len(row) < 2 or scale is None or name not in got or row[-1].proto.output[0] not in wanted:
            continue
        zero_point = optimized.flow.scalar(merged.input(2)) or 0
        real = (np.asarray(got[name], np.float64) - zero_point) * scale
        steps = sum(abs(written.flow.scalar(node.input(1)) or 0) for node in row)
        # Where the merging stopped early, the tensor stands for fewer pairs.
        ends = [wanted[node.proto.output[0]] for node in row if node.proto.output[0] in wanted]
        verdicts.append(any(np.allclose(real, end, rtol=0, atol=steps) for end in ends))
    return bool(verdicts) and all(verdicts)


def _row_from(facts: Facts, first: Node) -> list[Node]:
    """The DequantizeLinear of each pair."""
    row = []
    quantizer: Node | None = first
    while quantizer:
        readers = [use.node for use in facts.flow.uses(quantizer.output())]
        if not readers or not readers[0].is_op("DequantizeLinear"):
            break
        row.append(readers[0])
        use = facts.flow.sole_use(readers[0].output(), "QuantizeLinear")
        quantizer = use.node if use else None
    return row
