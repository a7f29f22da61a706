"""The forms of each op, as functions from a node to a repair."""

from collections.abc import Callable
from dataclasses import replace

from onnxlint.facts import Facts
from onnxlint.fixers import Repair, rewrite_for_kernel, rewrite_for_provider
from onnxlint.fixers.equivalents.site import Make
from onnxlint.model.graph import Node

Offer = Callable[[Facts, Node], Repair | None]
"""None where the form does not apply to the node."""

OFFERS: dict[tuple[str, str], list[Offer]] = {}
"""By domain and op type."""


def offer(*op_types: str, domain: str = "") -> Callable[[Offer], Offer]:
    def register(function: Offer) -> Offer:
        for op_type in op_types:
            OFFERS.setdefault((domain, op_type), []).append(function)
        return function

    return register


def written_as(make: Make) -> Offer:
    """`make` is written like an equivalent form: its docstring completes "OP as ..."."""

    def repair(facts: Facts, node: Node) -> Repair | None:
        made = rewrite_for_provider.rewritten(facts, node, make)
        return made and replace(made, fixer=rewrite_for_kernel.FIXER)

    return repair


def form(*op_types: str, domain: str = "") -> Callable[[Make], Offer]:
    """Turn a form into an offer for these ops."""
    return lambda make: offer(*op_types, domain=domain)(written_as(make))


def first_of(*offers: Offer) -> Offer:
    def repair(facts: Facts, node: Node) -> Repair | None:
        return next(filter(None, (each(facts, node) for each in offers)), None)

    return repair
