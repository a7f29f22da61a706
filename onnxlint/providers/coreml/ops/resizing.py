"""Resize and GridSample."""

from onnxlint.providers.coreml.conditions import Candidate, builder, condition
from onnxlint.providers.refusals import RefusalKind

builder("Resize", neural_network=16, ml_program=19, min_opset=11)
builder("GridSample", ml_program=19)


def _uses_sizes(op: Candidate) -> bool:
    if op.setup.minor < 18:
        return len(op.node.inputs) > 3
    return op.has(3) and (op.setup.minor >= 19 or not op.has(2))


def _factors(op: Candidate) -> list[float]:
    """The sizes or scales, whichever the node uses."""
    return op.values(3 if _uses_sizes(op) else 2)


def _axes(op: Candidate) -> list[int]:
    given = op.attribute("axes") if op.setup.minor >= 19 else None
    return [axis % op.rank for axis in given or range(op.rank)]


@condition("Resize")
def resize_rank(op: Candidate) -> str | None:
    return op.unless_rank(3, 4, 5) if op.setup.ml_program else op.unless_rank(4)


@condition("Resize")
def resize_mode(op: Candidate) -> str | None:
    if op.attribute("mode", "nearest") == "nearest":
        reason = op.unless_attribute("nearest_mode", "round_prefer_floor", "floor")
    else:
        reason = op.unless_attribute("mode", "nearest", "linear")
    return reason or op.unless_attribute("exclude_outside", 0, 0)


@condition("Resize", since=19)
def resize_plain(op: Candidate) -> str | None:
    return op.unless_attribute("antialias", 0, 0) or op.unless_attribute(
        "keep_aspect_ratio_policy", "stretch", "stretch"
    )


@condition("Resize")
def resize_factors_constant(op: Candidate) -> str | None:
    if not op.has(2) and not op.has(3):
        return "it has neither scales nor sizes"
    if _uses_sizes(op):
        return op.unless_stored(3, "sizes", constant_since=18)
    return op.unless_stored(2, "scales", constant_since=18)


@condition("Resize", kind=RefusalKind.DYNAMIC_SHAPE)
def resize_static(op: Candidate) -> str | None:
    if _uses_sizes(op):
        return None if op.setup.ml_program else op.unless_static()
    is_dynamic = op.setup.minor >= 19 and None in op.shape()[-2:]
    return f"the last two dims of its input {op.name()} must be static" if is_dynamic else None


@condition("Resize")
def resize_last_two_axes(op: Candidate) -> str | None:
    axes, factors = _axes(op), _factors(op)
    # With sizes, the provider compares by position in the list, whichever axis that is.
    unchanged = op.shape() if _uses_sizes(op) else [1] * op.rank
    keeps_others = all(
        axis >= op.rank - 2 or f == same for axis, f, same in zip(axes, factors, unchanged, strict=False)
    )
    return None if keeps_others and len(factors) == len(axes) else "it may resize only the last two axes"


@condition("Resize")
def resize_whole_factor(op: Candidate) -> str | None:
    if len(_factors(op)) < 2:
        return "it must name both of the last two axes"
    pairs = list(zip(_factors(op)[-2:], (size or 1 for size in op.shape()[-2:]), strict=True))
    if _uses_sizes(op):
        is_whole = op.setup.ml_program or all(new % old == 0 for new, old in pairs)
    elif op.setup.ml_program and all(scale < 1 for scale, _ in pairs):
        is_whole = all(
            abs(1 / scale - round(1 / scale)) < 1e-4 and old % round(1 / scale) == 0 for scale, old in pairs
        )
    else:
        is_whole = all(scale == round(scale) for scale, _ in pairs)
    if is_whole:
        return None
    change = "enlarge or shrink" if op.setup.ml_program else "enlarge"
    return f"it must {change} both axes by whole factors"


@condition("Resize")
def resize_transformation(op: Candidate) -> str | None:
    allowed = ["asymmetric"]
    if op.setup.ml_program and op.attribute("mode") == "linear":
        allowed = ["half_pixel", "align_corners"]
        if _uses_sizes(op):
            allowed.append("asymmetric")
        sizes = _factors(op)[-2:]
        if not _uses_sizes(op):
            sizes = [scale * (old or 1) for scale, old in zip(sizes, op.shape()[-2:], strict=True)]
        if min(sizes) >= 1.5:  # above one pixel, the two modes are the same
            allowed.append("pytorch_half_pixel")
    return op.unless_attribute("coordinate_transformation_mode", "half_pixel", *allowed)


@condition("GridSample")
def grid_sample_bilinear(op: Candidate) -> str | None:
    if op.attribute("padding_mode") == "reflection" and not op.attribute("align_corners", 0):
        return "reflection needs align_corners=1"
    return op.unless_rank(4) or op.unless_attribute("mode", "linear", "linear", "bilinear")
