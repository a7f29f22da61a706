"""Compute the small tensors that shape arithmetic is made of."""

import warnings

import numpy as np
from onnx import GraphProto, NodeProto, ValueInfoProto

from onnxlint.model.graph import Node
from onnxlint.model.tensors import Array

# Exact ops only, so that a folded value is the one that ONNX Runtime would compute.
FOLDABLE = frozenset(
    """Abs Add And Cast CastLike Ceil Clip Concat ConstantOfShape CumSum Div Equal Expand Flatten Floor Gather
    GatherElements GatherND Greater GreaterOrEqual Identity Less LessOrEqual Max Min Mod Mul Neg Not Or Range
    Reciprocal ReduceMax ReduceMin ReduceProd ReduceSum Reshape Round ScatterElements ScatterND Sign
    Slice Split Sqrt Squeeze Sub Tile Transpose Unsqueeze Where Xor""".split()  # noqa: SIM905
)


def evaluate(node: Node, inputs: list[Array | None]) -> list[Array] | None:
    """The outputs of a FOLDABLE node; None where onnx's reference implementation fails on it."""
    from onnx.reference import ReferenceEvaluator

    names = ["" if array is None else f"in{position}" for position, array in enumerate(inputs)]
    outputs = [f"out{position}" for position in range(len(node.outputs))]
    proto = NodeProto(op_type=node.op_type, input=names, output=outputs, attribute=node.attributes.values())
    # Only for a graph does the evaluator go by the opset that it is given.
    graph = GraphProto(node=[proto], output=[ValueInfoProto(name=name) for name in outputs])
    if node.is_op("Div") and inputs[1] is not None and not inputs[1].all():
        return None
    try:
        with np.errstate(all="ignore"), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            evaluator = ReferenceEvaluator(graph, opsets={"": node.opset})
            results = evaluator.run(
                None, {name: array for name, array in zip(names, inputs, strict=True) if name}
            )
        return [np.asarray(result) for result in results]
    except Exception:  # it raises whatever numpy does
        return None
