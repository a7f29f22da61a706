"""Resize, Upsample and GridSample."""

from onnxlint.facts import Facts
from onnxlint.facts.operands import scales_of
from onnxlint.fixers import rewrite_for_kernel
from onnxlint.model.graph import Node
from onnxlint.releases import EVERY_RELEASE, span
from onnxlint.rules.kernels.faults.table import fault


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


@fault("Resize", "Upsample", run=EVERY_RELEASE, repair=rewrite_for_kernel.resize_at_rank_5)
def _linear_axes(facts: Facts, node: Node) -> str | None:
    if not (found := _scaled_axes(facts, node, "linear")):
        return None
    rank, scaled = found
    is_image = rank == 4 and (scaled <= {2, 3} or scaled <= {1, 2})
    if rank in (2, 3) or is_image or (rank == 5 and scaled <= {2, 3, 4}):
        return None
    return _cannot_scale("linear", rank, scaled)


def _enlarges_with_channels_last(facts: Facts, node: Node) -> bool:
    scales = scales_of(facts, node) or []
    is_last = len(scales) == 4 and scales[0] == scales[3] == 1
    return is_last and min(scales) >= 1 and not node.attribute("antialias", 0)


def _cubic_axes(facts: Facts, node: Node) -> str | None:
    if not (found := _scaled_axes(facts, node, "cubic")):
        return None
    rank, scaled = found
    return None if rank == 2 or (rank == 4 and scaled <= {2, 3}) else _cannot_scale("cubic", rank, scaled)


@fault("Resize", "Upsample", run=EVERY_RELEASE)
def _cubic_on_other_axes(facts: Facts, node: Node) -> str | None:
    because = _cubic_axes(facts, node)
    return None if because and _enlarges_with_channels_last(facts, node) else because


@fault("Resize", "Upsample", run=span(fixed=22))
def _cubic_with_channels_last(facts: Facts, node: Node) -> str | None:
    because = _cubic_axes(facts, node)
    return because if because and _enlarges_with_channels_last(facts, node) else None


@fault("GridSample", run=span(fixed=17))
def _volume_sampling(facts: Facts, node: Node) -> str | None:
    if node.opset < 20 and len(facts.shapes.of(node.input(0)) or ()) == 5:
        return "it takes only rank 4"
    return None
