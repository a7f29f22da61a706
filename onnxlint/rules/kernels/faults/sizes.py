"""For a fault of a pool or a convolution that depends on the size of a spatial axis."""

from collections.abc import Callable

from onnxlint.facts.windows import Axis
from onnxlint.rules.kernels.faults.table import Sometimes


def on_some_axis(
    axes: list[Axis], is_hit: Callable[[Axis], bool], because: str, first: int = 2
) -> str | Sometimes | None:
    """Certain where an axis is hit at every size that it can have; else it names sizes that are."""
    found = None
    for number, axis in enumerate(axes, first):
        examples = axis.examples()
        sizes = [each.size or 0 for each in examples if each.count > 0 and is_hit(each)]
        if len(sizes) == len(examples):
            return because
        if sizes and not found:
            one, other = sizes[0], sizes[0] + axis.stride
            found = Sometimes(because, f"where axis {number} has a size such as {one} or {other}")
    return found


def shifted_windows(axes: list[Axis]) -> str | Sometimes | None:
    """For SAME padding. The kernels split a negative total between the ends, and so skip first elements."""

    def is_hit(axis: Axis) -> bool:
        return axis.same_padding <= (-2 if axis.auto_pad == "SAME_UPPER" else -3)

    because = (
        "its strides skip the last elements, and the kernel moves the windows to skip the first ones too"
    )
    return on_some_axis(axes, is_hit, because)
