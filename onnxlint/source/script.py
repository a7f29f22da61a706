"""A Python file, and the sessions that it asks ONNX Runtime for."""

import ast
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from onnxlint.reports import Skipped
from onnxlint.source.trace import ANY_MODULE, Event, Import
from onnxlint.source.values import Call, Items, Known, Literal, alternatives, strings

_SESSIONS = (
    "onnxruntime.InferenceSession",
    "onnxruntime.capi.onnxruntime_inference_collection.InferenceSession",
)


@dataclass(frozen=True)
class Request:
    """One provider in the list that a session is given."""

    call: Call
    name: str
    at: Literal
    options: Known
    is_sole: bool
    """Whether it is the only name that this place in the list can hold."""


class Line(NamedTuple):
    text: str
    number: int
    """From 1; in a notebook, within its cell."""
    cell: int | None = None
    in_file: int | None = None
    """In a notebook, the line of the JSON text that holds it."""


@dataclass(frozen=True, eq=False)
class Script:
    tree: ast.Module
    """Of a notebook, all its code cells, whose lines are counted through."""
    events: list[Event]
    lines: Sequence[Line] = ()
    skipped: tuple[Skipped, ...] = ()

    def describe_line(self, lineno: int) -> str:
        """A line of `tree`, in the words that the user finds it by."""
        line = self.lines[lineno - 1]
        return f"line {line.number} of cell {line.cell}" if line.cell else f"line {line.number}"

    @cached_property
    def sessions(self) -> list[tuple[Call, Known, Known]]:
        """Each call that sets providers, with the providers and the options that it passes."""
        found = []
        has_star = any(isinstance(event, Import) and event.module == "onnxruntime.*" for event in self.events)
        for call in (event for event in self.events if isinstance(event, Call)):
            if call.name in _SESSIONS or (has_star and call.name == "InferenceSession"):
                found.append((call, call.argument(2, "providers"), call.argument(3, "provider_options")))
            elif call.name == "set_providers" and call.receiver and call.receiver.name in _SESSIONS:
                found.append((call, call.argument(0, "providers"), call.argument(1, "provider_options")))
        return found

    def requests(self) -> Iterator[Request]:
        for call, providers, options in self.sessions:
            for given in alternatives(providers):
                if not isinstance(given, Items):
                    continue
                for item, beside in zip(given.items, _options_beside(given, options), strict=True):
                    yield from _requests(call, item, beside, is_only_list=given is providers)

    def before(self, call: Call) -> list[Event]:
        return self.events[: self.events.index(call)]

    def runs_unseen_code_before(self, call: Call) -> bool:
        """Such as a module of a computed name, `%run`, or a cell that does not parse."""
        return any(isinstance(event, Import) and event.module == ANY_MODULE for event in self.before(call))

    def calls(self, name: str) -> list[Call]:
        """Of a function or method with this last name."""
        return [
            event
            for event in self.events
            if isinstance(event, Call) and event.name.rpartition(".")[2] == name
        ]

    def is_sure_to_precede(self, one: Call, other: Call) -> bool:
        """The order of functions that only other code calls is not known."""
        return one.run == other.run and self.events.index(one) < self.events.index(other)

    def asks_what_is_available(self) -> bool:
        """Code that does so may name providers that only some builds have."""
        wanted = "get_available_providers"
        for node in ast.walk(self.tree):
            match node:
                case ast.Attribute(attr=name) | ast.Name(id=name) if name == wanted:
                    return True
        return False


def _options_beside(providers: Items, options: Known) -> list[Known]:
    """For each provider, its item of `provider_options`, if the two lists are sure to pair up."""
    count = len(providers.items)
    if providers.is_exact and isinstance(options, Items) and options.is_exact and len(options.items) == count:
        return options.items
    return [None] * count


def _requests(call: Call, item: Known, beside: Known, *, is_only_list: bool) -> Iterator[Request]:
    """`item` is one place in a list of providers: a name, or a pair of a name and its options."""
    for entry in alternatives(item):
        name, options = entry, beside
        if isinstance(entry, Items) and len(entry.items) == 2:
            name, options = entry.items
        has_own_options = options is not beside
        is_only_entry = is_only_list and entry is item
        is_sole = isinstance(name, Literal) and (has_own_options or is_only_entry)
        for text in strings(name):
            yield Request(call, str(text.value), text, options, is_sole)


def position_of(tree: ast.expr) -> tuple[int, int]:
    return tree.lineno, tree.col_offset + 1
