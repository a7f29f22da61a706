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
_REDUCING = ("ReduceMax", "ReduceMin", "ReduceProd", "ReduceSum")
_EXACT_IN_DOUBLE = 2**53


def evaluate(node: Node, inputs: list[Array | None]) -> list[Array] | None:
    """The outputs of a FOLDABLE node; None where it fails, or where kernels may give something else."""
    from onnx.reference import ReferenceEvaluator

    names = ["" if array is None else f"in{position}" for position, array in enumerate(inputs)]
    outputs = [f"out{position}" for position in range(len(node.outputs))]
    proto = NodeProto(op_type=node.op_type, input=names, output=outputs, attribute=node.attributes.values())
    # Only for a graph does the evaluator go by the opset that it is given.
    graph = GraphProto(node=[proto], output=[ValueInfoProto(name=name) for name in outputs])
    if node.is_op("Div", "Mod") and any(array is None or not array.all() for array in inputs[1:]):
        return None
    try:
        with np.errstate(all="ignore"), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            evaluator = ReferenceEvaluator(graph, opsets={"": node.opset})
            results = evaluator.run(
                None, {name: array for name, array in zip(names, inputs, strict=True) if name}
            )
            arrays = [np.asarray(result) for result in results]
            given = [array for array in inputs if array is not None]
            return arrays if _is_beyond_doubt(node, given, arrays[0]) else None
    except Exception:  # it raises whatever numpy does
        return None


def _is_beyond_doubt(node: Node, inputs: list[Array], result: Array) -> bool:
    kinds = {array.dtype.kind for array in (*inputs, result)}
    if node.is_op("Cast", "CastLike"):
        if not kinds.isdisjoint("OSU"):  # each library prints numbers in its own way
            return False
        if inputs[0].dtype.kind not in "iub" and result.dtype.kind in "iu":  # undefined out of range
            return bool(np.array_equal(np.trunc(inputs[0].astype(np.float64)), result))
    if node.is_op("Range") and "f" in kinds and result.size:
        # The kernel adds the step again and again, and so gathers rounding errors.
        steps = np.full_like(result, inputs[2].item())
        steps[0] = result[0]
        return bool(np.array_equal(steps.cumsum(), result))
    if node.is_op(*_REDUCING) and inputs[0].size == 0:
        return False
    if node.is_op("ReduceSum", "ReduceProd", "Mod") and result.dtype.kind in "iu":
        # Their kernels may compute in double, or stop at the end of the range.
        sizes = np.abs(inputs[0].astype(np.float64))
        largest = np.maximum(sizes, 1).prod() if node.op_type == "ReduceProd" else sizes.sum()
        return bool(largest < min(_EXACT_IN_DOUBLE, np.iinfo(result.dtype).max))
    if node.is_op("Min", "Max", "Clip", "Sign", *_REDUCING) and "f" in kinds:
        return not any(np.isnan(array).any() for array in inputs)
    return True
