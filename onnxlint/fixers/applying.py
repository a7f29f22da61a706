"""The one step that applies repairs."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from onnxlint.errors import OnnxlintError, PluginError
from onnxlint.fixers import BuiltInFixer, Repair
from onnxlint.model.edit import Editor
from onnxlint.model.model import Model
from onnxlint.text import listing, quote


class FixerFault(RuntimeError):
    """A bug in one of onnxlint's own fixers."""


def apply_repairs(copy: Model, repairs: Sequence[Repair]) -> None:
    """Edit `copy`, the model whose facts the repairs were made from. Those facts are then out of date.

    A repair holds the nodes that it changes, so the caller copies the model before it asks for repairs.
    """
    editor = Editor(copy)
    for repair in repairs:
        if repair.apply is None:
            raise FixerFault(f"{_names([repair])} only suggests to {repair.summary}")
        with _blaming([repair], f"failed to {repair.summary}"):
            repair.apply(editor)
    with _blaming(repairs, "left edits that cannot be completed"):
        editor.finish()


@contextmanager
def _blaming(repairs: Sequence[Repair], failure: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        what = f"{failure}: {type(error).__name__}: {error}"
        of_plugins = [repair for repair in repairs if not isinstance(repair.fixer, BuiltInFixer)]
        if of_plugins and not isinstance(error, OnnxlintError):
            raise PluginError(f"a fault in a plugin: {_names(of_plugins)} {what}") from error
        if isinstance(error, OnnxlintError | OSError | RecursionError):
            # The model or the machine is the cause, and the type of the error says which.
            error.add_note(f"raised in {_names(repairs)}")
            raise
        raise FixerFault(f"{_names(repairs)} {what}") from error


def _names(repairs: Sequence[Repair]) -> str:
    names = dict.fromkeys(repair.fixer.name for repair in repairs)
    return listing(f"the fixer {quote(name)}" for name in names)
