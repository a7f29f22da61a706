"""Transpose a tensor of any rank with nodes of a low one."""

import math
from collections.abc import Sequence

from onnxlint.fixers.building import Builder

MAX_RANK = 5


def permuted(build: Builder, name: str, shape: Sequence[int], perm: Sequence[int]) -> str:
    """The elements of `name`, read as `shape`, in the order of `perm`.

    The result's own shape is arbitrary.
    """
    kept = [axis for axis, size in enumerate(shape) if size != 1]
    runs: list[list[int]] = []  # axes that stay neighbours move as one
    for axis in (axis for axis in perm if axis in kept):
        if runs and kept.index(axis) == kept.index(runs[-1][-1]) + 1:
            runs[-1].append(axis)
        else:
            runs.append([axis])
    order = sorted(runs)

    def size(of: Sequence[list[int]]) -> int:
        return math.prod(shape[axis] for run in of for axis in run)

    if 1 < len(runs) <= MAX_RANK:
        return build.op(
            "Transpose",
            build.reshape(name, [size([run]) for run in order]),
            perm=[order.index(run) for run in runs],
        )
    for place, run in enumerate(runs):
        if (at := order.index(run)) != place:
            sizes = [size(order[:place]), size(order[place:at]), size([run]), size(order[at + 1 :])]
            name = build.op("Transpose", build.reshape(name, sizes), perm=[0, 2, 1, 3])
            order.insert(place, order.pop(at))
    return name
