"""The rewrites that keep each op away from its CPU kernel."""

from collections.abc import Callable
from functools import partial

from onnxlint.facts import Facts
from onnxlint.fixers import NodeRewrite, Repair, rewrite_for_kernel
from onnxlint.fixers.forms import Form, OpTable
from onnxlint.model.graph import Node

LOSES_INFINITY = "an infinity in its input may become NaN"
"""The usual caveat of a form that multiplies by 0, or adds in another order."""

KERNEL_REWRITES = OpTable[NodeRewrite]()


def for_kernel(form: Form) -> NodeRewrite:
    """The form as a rewrite of the fixer rewrite-for-kernel."""
    return partial(form.repair, fixer=rewrite_for_kernel.FIXER)


def kernel_form(*op_types: str, domains: tuple[str, ...] = ("",)) -> Callable[[Form], NodeRewrite]:
    """Add a form to the table. It gives the rewrite, for a rule to name."""
    return lambda form: KERNEL_REWRITES.add(*op_types, domains=domains)(for_kernel(form))


def first_of(*rewrites: NodeRewrite) -> NodeRewrite:
    def first(facts: Facts, node: Node) -> Repair | None:
        for rewrite in rewrites:
            if repair := rewrite(facts, node):
                return repair
        return None

    return first
