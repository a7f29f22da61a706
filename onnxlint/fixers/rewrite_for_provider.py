"""Compute the same thing in a form that a provider is not known to fail on.

A node runs at another rank between Reshapes, gets its weights the other way round, or is built from
ops that the provider does handle: a 3-D convolution from 2-D ones, a wide Split from Slices.
"""

import math
from collections.abc import Callable

import numpy as np

from onnxlint.facts import Facts
from onnxlint.fixers import Fixer, Repair, casting
from onnxlint.fixers.building import Builder
from onnxlint.fixers.equivalents.site import Make, NotHere, Site
from onnxlint.model.edit import Editor
from onnxlint.model.graph import Node
from onnxlint.model.model import Model

FIXER = Fixer("rewrite-for-provider", __doc__)


def rewritten(facts: Facts, node: Node, make: Make) -> Repair | None:
    """`make` is written like an equivalent form, and its docstring completes "OP as ..."."""

    def apply(editor: Editor) -> None:
        made = make(site := Site(facts, editor, node))
        site.instead(*([made] if isinstance(made, str) else made))

    return (
        Repair(FIXER, f"write {node} as {make.__doc__}", apply, [node])
        if _applies(facts, node, make)
        else None
    )


class _Rehearsal(Editor):
    """Takes new nodes and constants, and changes nothing."""

    def define_constant(self, place: object, tensor: object) -> None:
        pass


def _applies(facts: Facts, node: Node, make: Callable[[Site], object]) -> bool:
    try:
        make(Site(facts, _Rehearsal(Model(type(facts.model.proto)())), node))
    except NotHere:
        return False
    return True


def norm_at_rank_4(site: Site) -> str:
    """the same op at rank 4"""
    if None in site.dims():
        flat = site.same_op(site.reshape(site.x, [0, 0, 0, -1]), *site.inputs[1:])
        return site.op("Reshape", flat, site.op("Shape", site.x))
    shape = site.shape()
    return site.reshape(
        site.same_op(site.reshape(site.x, [*shape[:3], math.prod(shape[3:])]), *site.inputs[1:]), shape
    )


def flatten_as_reshape(site: Site) -> str:
    """Reshape"""
    return site.reshape(site.x, site.result_shape())


def transposed_weights(facts: Facts, node: Node) -> Repair | None:
    """The weights are stored transposed: the optimizer would fold a Transpose node back into the Gemm."""
    weights, data, result = (
        node.input(1),
        facts.shapes.static(node.input(0)),
        facts.shapes.static(node.output()),
    )
    is_flat = len(facts.shapes.of(node.input(0)) or ()) == 2
    if (
        weights is None
        or facts.constants.tensor(weights) is None
        or len(facts.types.shape(weights) or ()) != 2
    ):
        return None
    if not node.is_op("Gemm", "MatMul") or (
        node.op_type == "MatMul" and (node.opset < 11 or not (is_flat or (data and result)))
    ):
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
