"""Where the standard puts the windows of a pool or a convolution, one spatial axis at a time."""

from dataclasses import dataclass, replace

from onnxlint.facts import Facts
from onnxlint.model.graph import Node


@dataclass(frozen=True)
class Axis:
    size: int | None
    """Of the input. The properties below `extent` need it; `examples` gives them one."""
    kernel: int
    stride: int
    dilation: int
    auto_pad: str
    given_pads: tuple[int, int]
    rounds_up: bool

    @property
    def is_same(self) -> bool:
        return self.auto_pad.startswith("SAME")

    @property
    def extent(self) -> int:
        return (self.kernel - 1) * self.dilation + 1

    def examples(self) -> list["Axis"]:
        """Itself if its size is static; else one for each remainder that the stride can leave."""
        if self.size is not None:
            return [self]
        first = 2 * self.extent
        return [replace(self, size=size) for size in range(first, first + self.stride)]

    @property
    def _size(self) -> int:
        assert self.size is not None
        return self.size

    @property
    def same_padding(self) -> int:
        """Of both ends together. It is negative where the strides skip the last elements."""
        return (_ceil(self._size, self.stride) - 1) * self.stride + self.extent - self._size

    @property
    def pads(self) -> tuple[int, int]:
        if not self.is_same:
            return self.given_pads
        total = max(self.same_padding, 0)
        before = total // 2 if self.auto_pad == "SAME_UPPER" else total - total // 2
        return before, total - before

    @property
    def has_window_in_padding(self) -> bool:
        """Whether rounding up makes room for a window that starts after the input, and is left out."""
        return self.rounds_up and (self._fitting - 1) * self.stride >= self._size + self.pads[0]

    @property
    def _fitting(self) -> int:
        room = self._size + sum(self.pads) - self.extent
        return (_ceil(room, self.stride) if self.rounds_up else room // self.stride) + 1

    @property
    def count(self) -> int:
        return self._fitting - 1 if self.has_window_in_padding else self._fitting

    @property
    def reach(self) -> int:
        """How far the last window goes past the input."""
        return (self.count - 1) * self.stride + self.extent - self.pads[0] - self._size

    def taps_within(self, before: int, after: int) -> list[int]:
        """For each window, how many of its elements lie in the input with this much padding."""
        starts = (window * self.stride - self.pads[0] for window in range(self.count))
        places = (range(start, start + self.extent, self.dilation) for start in starts)
        return [sum(-before <= place < self._size + after for place in each) for each in places]


def _ceil(number: int, divisor: int) -> int:
    return -(-number // divisor)


def axes_of(facts: Facts, node: Node, weights: int = 1) -> list[Axis]:
    """Empty where the node is malformed, or its kernel is not known. A Conv has its `weights` there."""
    kernel = node.attribute("kernel_shape") or list((facts.shapes.of(node.input(weights)) or ())[2:])
    rank, mode = len(kernel), node.attribute("auto_pad") or "NOTSET"
    strides, dilations = (node.attribute(name) or [1] * rank for name in ("strides", "dilations"))
    pads = (mode == "NOTSET" and node.attribute("pads")) or [0] * 2 * rank
    sizes = (facts.shapes.of(node.input(0)) or [None] * (rank + 2))[2:]
    if not len(sizes) == len(strides) == len(dilations) == len(pads) / 2 == rank:
        return []
    if not all(isinstance(number, int) and number > 0 for number in (*kernel, *strides, *dilations)):
        return []
    rounds_up = bool(node.attribute("ceil_mode")) and not mode.startswith("SAME")
    return [
        Axis(
            size if isinstance(size, int) else None,
            *(kernel[at], strides[at], dilations[at]),
            mode,
            (pads[at], pads[rank + at]),
            rounds_up,
        )
        for at, size in enumerate(sizes)
    ]
