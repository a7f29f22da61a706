"""Use the seconds that ONNX Runtime takes to load a large graph."""

from collections.abc import Callable
from functools import cache, partial
from typing import TypeVar

from onnxlint.facts import Facts
from onnxlint.facts.cost import stored_bytes
from onnxlint.model.graph import free_unused_indexes, is_large
from onnxlint.model.model import Model
from onnxlint.runtime.runtimes import Runtimes

T = TypeVar("T")

_MOST_WEIGHTS = 500 * 10**6  # both workers hold them


def tidy_up_during_next_job(runtimes: Runtimes, model: Model) -> None:
    if is_large(model):
        runtimes.during_next_job = [partial(free_unused_indexes, model)]


def look_ahead_during_next_job(runtimes: Runtimes, facts: Facts) -> None:
    """Tidy up, and then work out the slowest of the facts that rewrites and rules will ask for."""
    if is_large(facts.model):
        runtimes.during_next_job = [
            partial(free_unused_indexes, facts.model),
            lambda: facts.shapes,
            lambda: facts.merged_flow.twins,
            lambda: facts.demands,
        ]


def is_worth_second_worker(model: Model) -> bool:
    return is_large(model) and stored_bytes(model) <= _MOST_WEIGHTS


def meanwhile(runtimes: Runtimes, model: Model, work: Callable[[Runtimes], T]) -> Callable[[], T]:
    """Returns a function that gives the result of `work`, which runs sessions of `model` or its like.

    `work` may run in another thread, so it must share no `Facts` with the caller. Where a second worker
    would not pay, it runs when its result is first asked for.
    """
    if not is_worth_second_worker(model):
        return cache(partial(work, runtimes))
    future = runtimes.in_background(work)

    def result() -> T:
        is_still_queued = future.cancel()
        runtimes.is_idle.set()
        return work(runtimes) if is_still_queued else future.result()

    return cache(result)


def in_pauses(runtimes: Runtimes, model: Model, work: Callable[[Runtimes], T]) -> Callable[[], T]:
    """Like `meanwhile`, for work that is mostly Python, at which threads can only take turns.

    After its first session, it goes on only once the caller waits for one of its own.
    """

    def paced(others: Runtimes) -> T:
        if others is not runtimes:
            others.during_next_job = [runtimes.is_idle.wait]
        return work(others)

    return meanwhile(runtimes, model, paced)
