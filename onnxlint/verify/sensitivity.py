"""How far a result moves when its inputs are rounded otherwise.

Where a sum cancels, or a value lies on the edge of a step, no other order of arithmetic agrees with the
original. A difference of that size is then no fault of a rewrite.
"""

import numpy as np

from onnxlint.model.model import Model
from onnxlint.model.tensors import Array
from onnxlint.runtime.session import Feeds
from onnxlint.verify.compare import is_numeric, usual_size
from onnxlint.verify.running import Runner
from onnxlint.verify.ties import is_exact

_MARGIN = 4  # a few runs only sample the original's own rounding
_CHAOTIC = 0.1  # an element that moves by this share of its size could be anything


def spread(runner: Runner, model: Model, feeds: Feeds, wanted: Array, tolerance: float) -> Array:
    """For each element of the model's only output, which is `wanted` on these inputs."""
    steps = [(seed, sign * tolerance / 4) for seed in range(2) for sign in (1, -1)]
    # Arithmetic on small whole numbers and halves is exact, so they stay, and a wrong tie still shows.
    inexact = [_nudged(feeds, seed, step, keeps_exact=True) for seed, step in steps]
    moves = _moves(runner, model, [feeds, *inexact], wanted)
    # Unless the result moves whichever way they go: at a tie, one way leaves it as it is.
    all_nudged = [_nudged(feeds, seed, step, keeps_exact=False) for seed, step in steps]
    all_moves = _moves(runner, model, all_nudged, wanted)
    size = np.abs(wanted.astype(float)) + usual_size(wanted)
    always_moves = all_moves.min(axis=0) > tolerance * size
    largest = np.maximum(moves.max(axis=0), np.where(always_moves, all_moves.max(axis=0), 0))
    return np.where(largest > _CHAOTIC * size, np.inf, largest * _MARGIN)


def _moves(runner: Runner, model: Model, sets: list[Feeds], wanted: Array) -> Array:
    """The distances from `wanted`, with a first axis for the sets."""
    moves = []
    for outputs in runner.accepted(model, sets).outputs:
        [moved] = outputs.values()
        if is_numeric(moved) and moved.shape == wanted.shape:
            with np.errstate(all="ignore"):
                distance = np.abs(moved.astype(float) - wanted.astype(float))
            is_same = (moved == wanted) | (np.isnan(moved) & np.isnan(wanted))
            moves.append(np.where(is_same, 0, np.where(np.isnan(distance), np.inf, distance)))
    return np.stack(moves or [np.zeros(wanted.shape)])


def _nudged(feeds: Feeds, seed: int, step: float, *, keeps_exact: bool) -> Feeds:
    """Each float moves up or down by at most `step` times itself."""
    random = np.random.default_rng(seed)
    nudged = dict(feeds)
    for name, array in feeds.items():
        if is_numeric(array) and array.dtype.kind == "f":
            with np.errstate(all="ignore"):
                factors = 1 + step * random.choice([-1, 1], array.shape) * random.uniform(0.5, 1, array.shape)
                stays = is_exact(array) & keeps_exact
                nudged[name] = np.where(stays, array, array * factors).astype(array.dtype)
    return nudged
