"""Read a Python file, or the cells of a notebook as one program."""

import ast
import re
from pathlib import Path

from onnxlint.errors import ModelError
from onnxlint.reports import Skipped
from onnxlint.source.ipython import UNSEEN_CODE, foreign_magic, parse_cell
from onnxlint.source.notebook import Cell, parse_notebook
from onnxlint.source.script import Line, Script
from onnxlint.source.syntax import PYTHON, is_newer_syntax, parse, too_new
from onnxlint.source.trace import Unparsed, trace


def read_script(path: Path) -> Script:
    try:
        content = path.read_bytes()
        return _from_notebook(content) if path.suffix.lower() == ".ipynb" else _from_python(content)
    except OSError as error:
        raise ModelError(f"cannot read the file: {error.strerror}") from error
    except (ValueError, RecursionError, MemoryError) as error:
        cause = str(error) or "it is nested too deeply"
        raise ModelError(f"cannot read the Python source: {cause}") from error


def _from_python(content: bytes) -> Script:
    lines = [
        Line(text.decode(errors="replace"), number) for number, text in enumerate(content.splitlines(), 1)
    ]
    try:
        tree = parse(content)  # as bytes, so that a BOM or a coding line applies
    except SyntaxError as error:
        number = error.lineno or 1
        if number <= len(lines) and is_newer_syntax(error, lines[number - 1].text):
            return _skipped(too_new(number))
        raise ModelError(f"not valid {PYTHON}: {error.msg} (line {number})") from error
    return Script(tree, trace(tree), lines)


def _from_notebook(content: bytes) -> Script:
    notebook = parse_notebook(content)
    if notebook.why_skipped:
        return _skipped(notebook.why_skipped)
    tree = ast.Module([], [])
    lines: list[Line] = []
    skipped = []
    for cell in notebook.cells:
        part, why_skipped = _read_cell(cell)
        tree.body += ast.increment_lineno(part, len(lines)).body
        for index, text in enumerate(cell.lines):
            lines.append(Line(text, index + 1, cell.number, cell.file_lines[index]))
        if why_skipped:
            skipped.append(Skipped(why_skipped, cell.number))
    return Script(tree, trace(tree), lines, tuple(skipped))


def _read_cell(cell: Cell) -> tuple[ast.Module, str | None]:
    """Its code, or what stands in for that and why. Cells run one by one: a broken one stops no other."""
    text = "\n".join(cell.lines)
    if magic := foreign_magic(cell.lines):
        why_skipped = f"it is given to {magic}" if "InferenceSession" in text else None
        return parse(""), why_skipped
    try:
        return parse_cell(cell.lines), None
    except SyntaxError as error:
        stand_in = parse(UNSEEN_CODE)
        stand_in.body.append(Unparsed([ast.Name(word, ast.Load()) for word in re.findall(r"\w+", text)]))
        number = min(error.lineno or 1, len(cell.lines))
        if is_newer_syntax(error, cell.lines[number - 1]):
            return stand_in, too_new(number)
        return stand_in, f"not valid {PYTHON}: {error.msg} (line {number})"


def _skipped(reason: str) -> Script:
    return Script(parse(""), [], [], (Skipped(reason),))
