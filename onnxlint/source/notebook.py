"""The code cells of a Jupyter notebook, and where they lie in its file."""

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from onnxlint.errors import ModelError

_FIRST_FORMAT_WITH_CELLS = 4


class Cell(NamedTuple):
    number: int
    """From 1, among the cells of every kind."""
    lines: list[str]
    file_lines: list[int]
    """For each line, the line of the JSON text that holds it."""


class Notebook(NamedTuple):
    cells: list[Cell]
    why_skipped: str | None = None


def parse_notebook(content: bytes) -> Notebook:
    if not content.strip():  # as editors create it
        return Notebook([])
    try:
        text = content.decode("utf-8-sig")
        document = json.loads(text)
    except ValueError as error:
        raise ModelError(f"not a notebook, which is JSON in UTF-8: {error}") from error
    match document:
        case {"nbformat": int(version)} if version < _FIRST_FORMAT_WITH_CELLS:
            return Notebook([], f"it is in notebook format {version}; Jupyter converts it when it saves")
        case {"cells": list(cells)}:
            language = _language(document)
            if not language.lower().startswith(("python", "ipython")):
                return Notebook([], f"its kernel's language is {language}, not Python")
            return Notebook(list(_code_cells(cells, text)))
    raise ModelError("not a notebook: it has no list of cells")


def _language(document: dict[str, Any]) -> str:
    match document.get("metadata"):
        case {"kernelspec": {"language": str(name)}} if name:
            return name
        case {"language_info": {"name": str(name)}} if name:
            return name
    return "python"


def _code_cells(cells: list[Any], text: str) -> Iterator[Cell]:
    located = _located_sources(text)
    for number, cell in enumerate(cells, 1):
        if not isinstance(cell, dict):
            raise ModelError(f"not a notebook: cell {number} is not an object")
        source = cell.get("source")
        if not source:
            continue
        # Metadata may have a key of that name too.
        first, last = next((span for value, span in located if value == source), (1, 1))
        if cell.get("cell_type") != "code":
            continue
        pieces = source if isinstance(source, list) else [source]
        if not all(isinstance(piece, str) for piece in pieces):
            raise ModelError(f"not a notebook: the source of cell {number} is not text")
        lines = re.split(r"\r\n|\r|\n", "".join(pieces))
        if lines[-1] == "":
            lines.pop()
        between_brackets = list(range(first + 1, last))  # Jupyter gives each line one of its own
        if len(between_brackets) == len(lines):
            yield Cell(number, lines, between_brackets)
        else:
            yield Cell(number, lines, [first] * len(lines))


def _located_sources(text: str) -> Iterator[tuple[object, tuple[int, int]]]:
    """The value of each "source" key, with its first and last line. `json.loads` keeps no positions."""
    decoder = json.JSONDecoder()
    line, counted_to = 1, 0
    for key in re.finditer(r'(?<!\\)"source"\s*:\s*', text):
        line += text.count("\n", counted_to, key.end())
        counted_to = key.end()
        value, end = decoder.raw_decode(text, key.end())
        yield value, (line, line + text.count("\n", key.end(), end))
