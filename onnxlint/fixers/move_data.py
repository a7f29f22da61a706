"""The fixer move-data."""

from onnxlint.fixers import BuiltInFixer, Repair
from onnxlint.model import tensors
from onnxlint.model.edit import Editor
from onnxlint.model.model import all_tensors
from onnxlint.model.opening import is_inside
from onnxlint.model.wire import INLINE

_EXPLANATION = """\
Put the weights where ONNX Runtime can open them: in data files beside the output.

Data that a link leads out of the model's folder is copied there. The weights of a file over 2 GB go into
one new data file. The graph and the values stay as they are.

Precondition: none, since only the place of the bytes changes.
"""
FIXER = BuiltInFixer("move-data", _EXPLANATION)


def copy_in() -> Repair:
    return Repair(FIXER, "copy the linked data beside the output", _mark_linked)


def move_out() -> Repair:
    return Repair(FIXER, "move the weights into a data file beside the output", _mark_inline)


def _mark_linked(editor: Editor) -> None:
    folder = editor.model.folder
    _mark(editor, {at for at in tensors.data_locations(editor.model) if not is_inside(folder / at, folder)})


def _mark_inline(editor: Editor) -> None:
    _mark(editor, {INLINE})


def _mark(editor: Editor, locations: set[str]) -> None:
    for tensor in all_tensors(editor.model.proto):
        if (found := tensors.reference(tensor)) and found.location in locations:
            tensors.mark_to_move(tensor)
