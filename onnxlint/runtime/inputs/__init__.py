"""Seeded inputs that a model accepts, and the user's own."""

from collections.abc import Mapping

from onnxlint.facts import Facts
from onnxlint.model.dims import input_dims
from onnxlint.runtime.inputs.given import load_feeds, load_samples
from onnxlint.runtime.inputs.sizes import Preference, by_axis, fitting_sizes
from onnxlint.runtime.inputs.values import NoInputs, feeds_at
from onnxlint.runtime.session import Feeds

__all__ = ["NoInputs", "candidate", "candidate_feeds", "load_feeds", "load_samples"]

# Each with whether numbers may be negative. The later ones are for models that refuse the earlier ones.
_ATTEMPTS = (
    (Preference(batch=2, side=64, length=12, past=5), True),
    (Preference(batch=1, side=96, length=7, past=3), False),
    (Preference(batch=1, side=32, length=512, past=0), True),
    (Preference(batch=1, side=224, length=256, past=0), False),
    (Preference(batch=1, side=1, length=1, past=0), False),
)
_ONE_TOKEN = (Preference(batch=2, side=32, length=1, past=9), True)
_PROMPT = (Preference(batch=2, side=32, length=9, past=0), True)
_ATTEMPTS_IF_STATIC = 3


def candidate_feeds(facts: Facts, sizes: Mapping[str, int] | None = None) -> list[Feeds]:
    """Sets of inputs to try in turn, the most telling first. `sizes` fixes dims by name."""
    return [candidate(facts, number, sizes) for number in range(len(_attempts(facts)))]


def candidate(facts: Facts, number: int, sizes: Mapping[str, int] | None = None) -> Feeds:
    """One of `candidate_feeds`."""
    preference, signed = _attempts(facts)[number]
    return feeds_at(facts, by_axis(fitting_sizes(facts, preference, sizes or {})), number, signed=signed)


def _attempts(facts: Facts) -> list[tuple[Preference, bool]]:
    attempts = list(_ATTEMPTS)
    if not input_dims(facts.model.proto.graph):
        attempts = attempts[:_ATTEMPTS_IF_STATIC]
    elif facts.caches:
        attempts.insert(2, _ONE_TOKEN)
        if facts.nodes_of("If"):
            # Flags are off in every other set. A merged decoder then ignores its cache, so it must be empty.
            attempts.insert(2, _PROMPT)
    return attempts
