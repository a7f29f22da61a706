"""Resize, Upsample and GridSample."""

import numpy as np

from onnxlint.facts import Facts, dtypes
from onnxlint.facts.operands import scales_of
from onnxlint.facts.sampling import has_sizes, resized_axes
from onnxlint.fixers import rewrite_for_kernel
from onnxlint.fixers.kernel_forms import resizing
from onnxlint.fixers.kernel_forms.table import first_of
from onnxlint.model.graph import Node
from onnxlint.releases import EVERY_RELEASE, span
from onnxlint.rules.kernels.faults.table import Sometimes, fault

_CUBIC = first_of(resizing.axis_by_axis, resizing.integers_in_float)


@fault("Resize", load=EVERY_RELEASE, repair=lambda _, node: rewrite_for_kernel.drop_idle(node, "antialias"))
def _idle_antialias(facts: Facts, node: Node) -> str | None:
    if node.attribute("antialias", 0) and node.attribute("mode", "nearest") == "nearest":
        return "antialias needs linear or cubic mode"
    return None


@fault(
    "Resize", load=EVERY_RELEASE, repair=lambda _, node: rewrite_for_kernel.drop_idle(node, "exclude_outside")
)
def _idle_exclusion(facts: Facts, node: Node) -> str | None:
    has_filter = node.attribute("mode") == "cubic" or node.attribute("antialias", 0)
    if node.attribute("exclude_outside", 0) and not has_filter:
        return "exclude_outside needs cubic mode or antialias"
    return None


@fault("Upsample", load=EVERY_RELEASE)
def _shrinking(facts: Facts, node: Node) -> str | None:
    return "Upsample cannot shrink; Resize can" if min(scales_of(facts, node) or [1]) < 1 else None


def _scaled_axes(facts: Facts, node: Node, mode: str) -> tuple[int, set[int]] | None:
    """For a node in this mode, its rank and the axes that change."""
    scales = scales_of(facts, node) if node.attribute("mode") == mode else None
    if scales is None:
        return None
    return len(scales), {axis for axis, scale in enumerate(scales) if scale != 1}


def _cannot_scale(mode: str, rank: int, scaled: set[int]) -> str:
    return f"in {mode} mode it cannot scale axes {sorted(scaled)} of a rank-{rank} tensor"


@fault(
    "Resize",
    "Upsample",
    run=EVERY_RELEASE,
    repair=first_of(rewrite_for_kernel.resize_at_rank_5, resizing.axis_by_axis),
)
def _linear_axes(facts: Facts, node: Node) -> str | None:
    if not (found := _scaled_axes(facts, node, "linear")):
        return None
    rank, scaled = found
    is_image = rank == 4 and (scaled <= {2, 3} or scaled <= {1, 2})
    if rank in (2, 3) or is_image or (rank == 5 and scaled <= {2, 3, 4}):
        return None
    return _cannot_scale("linear", rank, scaled)


def _cubic_axes(facts: Facts, node: Node, *, takes_channels_last: bool) -> str | None:
    if not (found := _scaled_axes(facts, node, "cubic")):
        return None
    rank, scaled = found
    if rank == 2 or (rank == 4 and scaled <= {2, 3}):
        return None
    if rank == 4 and scaled <= {1, 2}:
        only_enlarges = min(scales_of(facts, node) or [1]) >= 1
        if node.attribute("antialias") or (takes_channels_last and only_enlarges):
            return None
    return _cannot_scale("cubic", rank, scaled)


@fault("Resize", "Upsample", run=EVERY_RELEASE, repair=_CUBIC)
def _cubic_on_other_axes(facts: Facts, node: Node) -> str | None:
    return _cubic_axes(facts, node, takes_channels_last=True)


@fault("Resize", "Upsample", run=span(fixed=22), repair=_CUBIC)
def _cubic_with_channels_last(facts: Facts, node: Node) -> str | None:
    return _cubic_axes(facts, node, takes_channels_last=False)


@fault("Resize", run=EVERY_RELEASE, repair=resizing.integers_in_float)
def _cubic_on_integers(facts: Facts, node: Node) -> str | None:
    dtype = facts.types.dtype(node.input(0))
    found = _scaled_axes(facts, node, "cubic") if dtype in dtypes.INTEGERS else None
    if found and found[1] and not node.attribute("antialias") and (found[0] == 2 or found[1] <= {2, 3}):
        return f"the kernel does not take {dtype} in cubic mode"
    return None


@fault("Resize", crash=span(fixed=18), load=span(18, 27), repair=resizing.with_axes_from_the_front)
def _negative_axes(facts: Facts, node: Node) -> str | None:
    return "the kernel does not take negative axes" if min(node.attribute("axes") or [0]) < 0 else None


@fault("Resize", wrong=EVERY_RELEASE, repair=resizing.by_gather)
def _crop_to_the_same_size(facts: Facts, node: Node) -> str | None:
    if node.attribute("coordinate_transformation_mode") != "tf_crop_and_resize":
        return None
    for axis in resized_axes(facts, node):
        if axis.old == axis.new > 1:
            return f"it ignores the roi on axis {axis.axis}, whose size does not change"
    return None


def _misplaced_tie(facts: Facts, node: Node, tolerance: float) -> Sometimes | None:
    """With sizes, the kernel divides by a rounded scale, and may land on the wrong side of a boundary."""
    rounding = node.attribute("nearest_mode", "round_prefer_floor")
    if node.attribute("mode", "nearest") != "nearest" or not has_sizes(facts, node):
        return None
    for axis in resized_axes(facts, node):
        if (
            axis.transform in ("align_corners", "tf_crop_and_resize")
            or axis.new == 1
            or axis.new % axis.old == 0
        ):
            continue
        shift = np.float32(0 if axis.transform == "asymmetric" else 0.5)
        scale = np.float32(axis.new) / np.float32(axis.old)
        places = ((np.arange(axis.new, dtype=np.float32) + shift) / scale - shift).astype(float)
        taken = {
            "floor": np.floor(places),
            "ceil": np.ceil(places),
            "round_prefer_ceil": np.floor(places + 0.5 + tolerance),
        }.get(rounding, np.ceil(places - 0.5 - tolerance))
        for index in np.flatnonzero(np.abs(2 * places - np.round(2 * places)) < 1e-2).tolist():
            wanted, got = axis.nearest(index, rounding), min(max(int(taken[index]), 0), axis.old - 1)
            if got != wanted:
                return Sometimes(
                    f"from {axis.old} to {axis.new} elements, its rounded scale picks {got} and not {wanted}",
                    f"at position {index} of axis {axis.axis}",
                )
    return None


@fault("Resize", wrong=EVERY_RELEASE, repair=resizing.by_gather)
def _tie_in_any_release(facts: Facts, node: Node) -> Sometimes | None:
    return _misplaced_tie(facts, node, tolerance=1e-6)


@fault("Resize", wrong=span(fixed=27), repair=resizing.by_gather)
def _tie_without_tolerance(facts: Facts, node: Node) -> Sometimes | None:
    return _misplaced_tie(facts, node, tolerance=0)


@fault("GridSample", run=span(fixed=17))
def _volume_sampling(facts: Facts, node: Node) -> str | None:
    if node.opset < 20 and len(facts.shapes.of(node.input(0)) or ()) == 5:
        return "it takes only rank 4"
    return None


@fault("GridSample", run=span(17), repair=resizing.line_as_image)
def _rank_not_sampled(facts: Facts, node: Node) -> str | None:
    shape = facts.shapes.of(node.input(0))
    if shape is not None and len(shape) == 5 and node.attribute("mode", "").endswith("cubic"):
        return "in cubic mode it takes only rank 4"
    return None if shape is None or len(shape) in (4, 5) else "it takes only ranks 4 and 5"
