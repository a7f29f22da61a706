"""How a rewrite says that it does not apply, and why."""

import logging
from collections.abc import Callable
from typing import TypeVar

from onnxlint.model.graph import Node

_T = TypeVar("_T")
_log = logging.getLogger("onnxlint.fixers")


class NotApplicable(Exception):
    """A precondition of a rewrite does not hold, or is not proven."""

    def __init__(self, need: str) -> None:
        """`need` completes "it needs ..."."""
        super().__init__(f"it needs {need}")


def require(condition: object, need: str) -> None:
    if not condition:
        raise NotApplicable(need)


def attempt(what: str, node: Node | None, make: Callable[[], _T]) -> _T | None:
    """None where `make` does not apply. The reason goes to the log, at level DEBUG."""
    try:
        return make()
    except NotApplicable as reason:
        _log.debug("%s: cannot %s: %s", node or "the model", what, reason)
        return None
