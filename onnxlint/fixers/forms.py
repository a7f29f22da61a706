"""A form is another way to compute one node. This is its record, and how it becomes a `Repair`.

    @EQUIVALENTS.add("Neg")     # a table of those who may try it
    @form("Mul")                # completes "write Neg as ..."
    def _neg(site: Site) -> str:
        require(site.is_float, "floats")
        return site.scaled(site.x, -1)

The table matches it to nodes. `Form.repair` checks it, with a dry run that changes nothing, and the repair
writes it.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Generic, TypeVar

from onnx import ModelProto

from onnxlint.facts import Facts
from onnxlint.fixers import Bound, Fixer, Repair, safe_if
from onnxlint.fixers.preconditions import attempt, require
from onnxlint.fixers.proven import forget_unproven_sizes
from onnxlint.fixers.site import Site
from onnxlint.model.edit import Editor
from onnxlint.model.graph import Node
from onnxlint.model.model import Model

_T = TypeVar("_T")

Make = Callable[[Site], str | Sequence[str]]
"""Adds the nodes, and returns the names of the results. It raises NotApplicable where it would be wrong."""
Condition = Callable[[Facts, Node], str | None]
"""For a node of the user's graph, what a form needs of its values and is not proven, to follow "if".

It raises NotApplicable where the graph shows that it does not hold.
"""


@dataclass(frozen=True)
class Form:
    make: Make
    summary: str
    """Completes "write OP as ..."."""
    bound: Bound | None = None
    """How far its results can be off. A form with a bound is unsafe."""
    caveat: str | None = None
    """For a form with a bound, what may differ, where the summary does not say."""
    condition: Condition | None = None
    keeps_nan: bool = True
    """Whether a NaN in the input still shows in the result."""
    looks_back: tuple[str, ...] = ()
    """Ops before the node that the form may read past."""
    assumption: str | None = None
    """What `condition` found unproven for one node. `checked` sets it."""

    def __post_init__(self) -> None:
        if self.caveat and self.bound is None:
            raise ValueError(f"the form {self.summary!r} has a caveat, so it needs a bound")

    @property
    def is_exact(self) -> bool:
        return self.bound is None

    @property
    def description(self) -> str:
        text = self.summary
        if self.assumption:
            text += f", if {self.assumption}"
        if self.caveat:
            text += f"; {self.caveat}"
        return text

    def checked(self, facts: Facts, node: Node) -> "Form | None":
        """The form as far as the graph around the node allows it: unsafe where its condition is unproven."""
        return attempt(f"write it as {self.summary}", node, lambda: self._checked(facts, node))

    def repair(self, facts: Facts, node: Node, fixer: Fixer, *, is_alone: bool = False) -> Repair | None:
        """`is_alone` is for a node that was cut out of its graph, with only proven shapes declared."""
        return attempt(
            f"write it as {self.summary}", node, lambda: self._repair(facts, node, fixer, is_alone)
        )

    def _checked(self, facts: Facts, node: Node) -> "Form":
        require(
            self.keeps_nan or facts.flow.tested_for_nan.isdisjoint(node.outputs), "no test for NaN after it"
        )
        if self.condition is None:
            return self
        if assumption := self.condition(facts, node):
            return replace(self, condition=None, assumption=assumption, bound=self.bound or Bound())
        return replace(self, condition=None)

    def _repair(self, facts: Facts, node: Node, fixer: Fixer, is_alone: bool) -> Repair:
        checked = self._checked(facts, node)
        dry_run = Site(facts, DryRunEditor(Model(ModelProto())), node, is_alone=is_alone)
        dry_run.results_of(self.make)
        if dry_run.summary:
            checked = replace(checked, summary=dry_run.summary)

        def apply(editor: Editor) -> None:
            if not is_alone:
                forget_unproven_sizes(facts, editor, node)
            site = Site(facts, editor, node, is_alone=is_alone)
            results = site.results_of(self.make)
            if is_alone:
                for result in results:
                    editor.release(result)  # a provider is not to be asked about one that nothing reads
            site.instead(*results)

        summary = f"write {node} as {checked.description}"
        return Repair(fixer, summary, apply, [node], safe_if(checked.is_exact), bound=checked.bound)


class DryRunEditor(Editor):
    """Takes new nodes and constants, and changes nothing."""

    def define_constant(self, place: object, tensor: object) -> None:
        pass


def form(
    summary: str,
    *,
    bound: Bound | None = None,
    caveat: str | None = None,
    condition: Condition | None = None,
    keeps_nan: bool = True,
    looks_back: tuple[str, ...] = (),
) -> Callable[[Make], Form]:
    """Declare a function as a form. The arguments are the fields of `Form`."""
    return lambda make: Form(make, summary, bound, caveat, condition, keeps_nan, looks_back)


class OpTable(Generic[_T]):
    """Forms or rewrites by domain and op type, in the order in which they are tried."""

    def __init__(self) -> None:
        self.entries: dict[tuple[str, str], list[_T]] = {}

    def add(self, *op_types: str, domains: tuple[str, ...] = ("",)) -> Callable[[_T], _T]:
        def register(entry: _T) -> _T:
            for domain, op_type in product(domains, op_types):
                self.entries.setdefault((domain, op_type), []).append(entry)
            return entry

        return register

    def of(self, node: Node) -> Sequence[_T]:
        return self.entries.get((node.domain, node.op_type), ())
