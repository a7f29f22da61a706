"""Ops that move elements."""

import math

import numpy as np

from onnxlint.facts import Facts
from onnxlint.facts.operands import pads_by_axis
from onnxlint.fixers.kernel_forms import layout
from onnxlint.fixers.kernel_forms.any_op import in_float
from onnxlint.model.graph import Node, Value
from onnxlint.releases import EVERY_RELEASE, span
from onnxlint.rules.kernels.faults.table import Sometimes, fault

_LEAST_PARALLEL_WORK = 200_000  # below this many updated elements, the thread pool uses one thread
_MOST_INDICES = 2**20
_MOST_STEPS = 4


@fault("ScatterElements", "ScatterND", run=EVERY_RELEASE, repair=in_float)
def _half_scatter(facts: Facts, node: Node) -> str | None:
    dtype, reduction = facts.types.dtype(node.input(0)), node.attribute("reduction", "none")
    if dtype in ("float16", "bfloat16") and reduction in ("add", "mul"):
        return f"the kernel does not take reduction={reduction} in {dtype}"
    return None


@fault("ScatterND", run=EVERY_RELEASE, repair=in_float)
@fault("ScatterElements", run=span(fixed=18), repair=in_float)
def _half_extremes(facts: Facts, node: Node) -> str | None:
    dtype, reduction = facts.types.dtype(node.input(0)), node.attribute("reduction", "none")
    if dtype in ("float16", "bfloat16") and reduction in ("max", "min"):
        return f"the kernel does not take reduction={reduction} in {dtype}"
    return None


@fault("ScatterElements", "ScatterND", run=EVERY_RELEASE, repair=layout.bools_by_logic)
def _extremes_of_bools(facts: Facts, node: Node) -> str | None:
    reduction = node.attribute("reduction", "none")
    if reduction in ("max", "min") and facts.types.dtype(node.input(0)) == "bool":
        return f"the kernel does not take reduction={reduction} in bool"
    return None


@fault("ScatterND", race=EVERY_RELEASE, repair=layout.scatter_by_elements)
def _parallel_updates(facts: Facts, node: Node) -> str | Sometimes | None:
    if node.attribute("reduction", "none") == "none":
        return None
    updates, shape = facts.shapes.static(node.input(2)), facts.shapes.of(node.input(1))
    if updates is not None and math.prod(updates) < _LEAST_PARALLEL_WORK:
        return None
    if shape is not None and all(size == 1 for size in shape[:-1]):
        return None
    because = "its threads apply the updates at once, so those to the same place overwrite each other"
    indices = facts.flow.constant(node.input(1), _MOST_INDICES)
    if indices is not None and indices.ndim:
        tuples = indices.reshape(-1, indices.shape[-1])
        return because if len(np.unique(tuples, axis=0)) < len(tuples) else None
    return None if _never_repeats(facts, node.input(1)) else Sometimes(because, "where an index occurs twice")


def _never_repeats(facts: Facts, indices: Value | None) -> bool:
    for _ in range(_MOST_STEPS):
        if maker := facts.flow.producer(indices, "Transpose", "Unsqueeze", "Reshape", "Cast"):
            indices = maker.input(0)
    return facts.flow.producer(indices, "NonZero", "Range") is not None


@fault("Pad", wrong=span(fixed=25), run=span(25), repair=layout.pad_by_gather)
def _wide_reflection(facts: Facts, node: Node) -> str | None:
    if node.attribute("mode") != "reflect":
        return None
    for axis in pads_by_axis(facts, node) or ():
        widest = max(axis.before, axis.after)
        if axis.kept is not None and widest >= max(axis.kept, 1):
            return f"it cannot reflect {widest} elements of a dim of {axis.kept}"
    return None


@fault("Pad", load=span(fixed=16), repair=layout.pad_by_gather)
def _wrap(facts: Facts, node: Node) -> str | None:
    return "the kernel does not take mode=wrap" if node.attribute("mode") == "wrap" else None


@fault("Pad", wrong=span(16, 31), repair=layout.pad_by_gather)
def _wide_wrap(facts: Facts, node: Node) -> str | None:
    if node.attribute("mode") != "wrap":
        return None
    for axis in pads_by_axis(facts, node) or ():
        if axis.kept and axis.before > axis.kept:
            return f"to wrap {axis.before} elements of a dim of {axis.kept}, it reads outside the tensor"
    return None


@fault("Pad", run=EVERY_RELEASE, repair=layout.of_a_scalar)
@fault("Tile", run=span(fixed=24), repair=layout.of_a_scalar)
def _scalar(facts: Facts, node: Node) -> str | None:
    return "the kernel does not take a scalar" if facts.shapes.of(node.input(0)) == () else None


@fault("Split", run=span(fixed=32), repair=layout.with_sizes_of_parts)
def _empty_last_part(facts: Facts, node: Node) -> str | None:
    parts, axis = node.attribute("num_outputs", 0), node.attribute("axis", 0)
    if parts <= 0:
        return None
    shape = facts.shapes.of(node.input(0)) or ()
    size = shape[axis] if -len(shape) <= axis < len(shape) else None
    if isinstance(size, int) and math.ceil(size / parts) * (parts - 1) == size:
        return f"with num_outputs={parts}, a dim of {size} leaves nothing for the last part"
    return None


@fault("ReverseSequence", wrong=span(fixed=28), repair=layout.with_lengths_from_1)
def _zero_length(facts: Facts, node: Node) -> str | Sometimes | None:
    because = "it does not copy a sequence whose length is 0, and leaves that part of the result unset"
    lengths = facts.flow.source(node.input(1))
    if (array := facts.flow.constant(lengths)) is not None:
        return None if array.all() else because
    if cast := facts.flow.producer(lengths, "Cast"):
        lengths = facts.flow.source(cast.input(0))
    return Sometimes(because, f"where {lengths} holds a 0") if lengths in facts.graph.inputs else None


@fault("CenterCropPad", load=EVERY_RELEASE, repair=layout.with_int64_shape)
def _int32_shape(facts: Facts, node: Node) -> str | None:
    if facts.types.dtype(node.input(1)) == "int32":
        return "it is replaced by a definition that is not valid for an int32 shape"
    return None
