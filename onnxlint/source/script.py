"""A Python file, and the sessions that it asks ONNX Runtime for."""

import ast
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from onnxlint.errors import ModelError
from onnxlint.source.trace import Event, Import, trace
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


@dataclass(frozen=True, eq=False)
class Script:
    tree: ast.Module
    events: list[Event]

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
            for given in (option for option in alternatives(providers) if isinstance(option, Items)):
                in_step = isinstance(options, Items) and options.is_exact and given.is_exact
                in_step &= isinstance(options, Items) and len(options.items) == len(given.items)
                for position, item in enumerate(given.items):
                    beside = options.items[position] if in_step and isinstance(options, Items) else None
                    for entry in alternatives(item):
                        name, own = (
                            entry.items
                            if isinstance(entry, Items) and len(entry.items) == 2
                            else (entry, beside)
                        )
                        is_sole = isinstance(name, Literal) and (
                            own is not beside or (entry is item and given is providers)
                        )
                        yield from (
                            Request(call, str(text.value), text, own, is_sole) for text in strings(name)
                        )

    def before(self, call: Call) -> list[Event]:
        return self.events[: self.events.index(call)]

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
        names = (
            node.attr if isinstance(node, ast.Attribute) else getattr(node, "id", "")
            for node in ast.walk(self.tree)
        )
        return "get_available_providers" in names


def position_of(tree: ast.expr) -> tuple[int, int]:
    return tree.lineno, tree.col_offset + 1


def read_script(path: Path) -> Script:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # the compiler's remarks on the user's code are not ours to print
            tree = ast.parse(path.read_bytes())  # as bytes, so that a BOM or a coding line applies
        return Script(tree, trace(tree))
    except OSError as error:
        raise ModelError(f"cannot read the file: {error.strerror}") from error
    except SyntaxError as error:
        raise ModelError(f"not valid Python: {error.msg} (line {error.lineno or 1})") from error
    except (ValueError, RecursionError, MemoryError) as error:
        raise ModelError(f"cannot read the Python source: {error or 'it is nested too deeply'}") from error
