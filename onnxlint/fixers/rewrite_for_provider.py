"""The fixer rewrite-for-provider."""

import math

import numpy as np

from onnxlint.facts import Facts, dtypes
from onnxlint.fixers import BuiltInFixer, Repair, casting
from onnxlint.fixers.building import Builder
from onnxlint.fixers.equivalents.normalization import instance_norm
from onnxlint.fixers.forms import Form, form
from onnxlint.fixers.preconditions import require
from onnxlint.fixers.site import Site
from onnxlint.model.edit import Editor
from onnxlint.model.graph import Node

_EXPLANATION = """\
Compute the same thing in a form that a provider is not known to fail on.

A node runs at another rank between Reshapes, gets its weights the other way round, or is built from
ops that the provider does handle: a 3-D convolution from 2-D ones, a wide Split from Slices.

Precondition: the sizes and ranks that a form needs follow from the model's inputs. An annotation is no proof.
"""
FIXER = BuiltInFixer("rewrite-for-provider", _EXPLANATION)


def rewritten(facts: Facts, node: Node, form: Form) -> Repair | None:
    return form.repair(facts, node, FIXER)


@form("the same op at rank 4")
def norm_at_rank_4(site: Site) -> str:
    """Precondition: an InstanceNormalization at rank 5."""
    require(site.rank == 5, "rank 5")
    *first, height, width = site.dims()
    if height and width:
        copied = [size or 0 for size in first]
        flat = site.same_op(site.reshape(site.x, [*copied, height * width]), *site.inputs[1:])
        return site.reshape(flat, [*copied, height, width])
    # Core ML takes no Reshape of these sizes, and Reshape would misread one that turns out to be 0.
    site.summary = "ReduceMean and arithmetic"
    with site.in_float32() as narrowed:
        return narrowed(site.results_of(instance_norm.make)[0])


@form("Reshape")
def flatten_as_reshape(site: Site) -> str:
    """Precondition: a result of which at most one size is dynamic, and none is 0."""
    dims = site.dims_of(site.node.output())
    require(dims.count(None) <= 1 and 0 not in dims, "at most one dynamic size, and none of 0")
    return site.reshape(site.x, [size or -1 for size in dims])


def transposed_weights(facts: Facts, node: Node) -> Repair | None:
    """The weights are stored transposed: the optimizer would fold a Transpose node back into the Gemm."""
    weights, result = node.input(1), facts.shapes.static(node.output())
    tensor = facts.constants.tensor(weights)
    if weights is None or tensor is None or len(tensor.dims) != 2 or 0 in tensor.dims:
        return None
    if not node.is_op("Gemm", "MatMul") or node.attribute("transB"):
        return None
    is_flat = len(facts.shapes.of(node.input(0)) or ()) == 2
    if node.op_type == "MatMul":
        can_reshape = result is not None and 0 not in result
        if node.opset < 11 or facts.types.dtype(weights) not in dtypes.FLOATS or not (is_flat or can_reshape):
            return None

    def apply(editor: Editor) -> None:
        array = facts.constants.array(weights, math.inf)
        if array is None:
            return
        name = casting.replaced_constant(
            editor, node, weights, np.ascontiguousarray(array.T), f"{weights.name}_transposed"
        )
        if node.op_type == "Gemm":
            editor.set_input(node, 1, name)
            editor.set_attribute(node, "transB", 1)
            return
        build, rows = Builder(editor, node), node.proto.input[0]
        product = build.op(
            "Gemm", rows if is_flat else build.reshape(rows, [-1, array.shape[0]]), name, transB=1
        )
        build.instead(product if is_flat else build.reshape(product, result or ()))

    return Repair(FIXER, f"store the weights of {node} transposed", apply, [node])
