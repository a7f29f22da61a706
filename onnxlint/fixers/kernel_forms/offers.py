"""The forms of each op, as functions from a node to a repair."""

from collections.abc import Callable
from dataclasses import replace

from onnxlint.facts import Facts
from onnxlint.findings import Safety
from onnxlint.fixers import Bound, Repair, rewrite_for_kernel, rewrite_for_provider
from onnxlint.fixers.equivalents.site import Make
from onnxlint.model.graph import Node

Offer = Callable[[Facts, Node], Repair | None]
"""None where the form does not apply to the node."""

LOSES_INFINITY = "an infinity in its input may become NaN"
"""The usual caveat of a form that multiplies by 0, or adds in another order."""

OFFERS: dict[tuple[str, str], list[Offer]] = {}
"""By domain and op type."""


def offer(*op_types: str, domain: str = "") -> Callable[[Offer], Offer]:
    def register(function: Offer) -> Offer:
        for op_type in op_types:
            OFFERS.setdefault((domain, op_type), []).append(function)
        return function

    return register


def form(
    *op_types: str, domain: str = "", caveat: str = "", bound: Bound | None = None
) -> Callable[[Make], Offer]:
    """Turn a form into an offer for these ops. It is written like an equivalent form.

    With a `caveat`, which says what may differ, the repair is unsafe and must keep to its `bound`.
    """

    def register(make: Make) -> Offer:
        def repair(facts: Facts, node: Node) -> Repair | None:
            made = rewrite_for_provider.rewritten(facts, node, make)
            if made and caveat:
                summary = f"{made.summary}; {caveat}"
                made = replace(made, summary=summary, safety=Safety.UNSAFE, bound=bound or Bound())
            return made and replace(made, fixer=rewrite_for_kernel.FIXER)

        return offer(*op_types, domain=domain)(repair)

    return register


def first_of(*offers: Offer) -> Offer:
    def repair(facts: Facts, node: Node) -> Repair | None:
        return next(filter(None, (each(facts, node) for each in offers)), None)

    return repair
