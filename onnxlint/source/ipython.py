"""Read a notebook cell as Python. IPython's own syntax is replaced, and lines and columns stay in place."""

import ast
import re

from onnxlint.source.syntax import parse

UNSEEN_CODE = "__import__(...)"
"""Stands for code that runs in the notebook and is not seen here, as does a module of a computed name."""

_CELL_MAGICS_AROUND_PYTHON = ("capture", "debug", "prun", "time", "timeit")
_MAGICS_WITHOUT_PERCENT = "cat|cd|conda|cp|env|load_ext|ls|mamba|matplotlib|mkdir|mv|pip|rm|run|uv"
_MAGIC = re.compile(
    rf"""
    (?P<indent>\s*)
    (?P<target>[\w.,()\[\]'"\s]+=\s*)?
    (?P<command>[%!?].* | [\w.*]+\?\??\s* | (?:{_MAGICS_WITHOUT_PERCENT})\s+[^\s=(].*)
    """,
    re.VERBOSE,
)


def foreign_magic(lines: list[str]) -> str | None:
    """The magic that takes the whole cell for something else than this notebook's Python, such as %%bash."""
    for line in filter(str.strip, lines):
        magic = re.match(r"\s*%%(\w+)", line)
        if magic is None:
            break
        if magic[1] not in _CELL_MAGICS_AROUND_PYTHON:
            return f"%%{magic[1]}"
    return None


def parse_cell(lines: list[str]) -> ast.Module:
    """Only a line that Python refuses is taken for a magic: in a string or in brackets, % and ! are none."""
    lines = list(lines)
    while True:
        try:
            return _parse_indented(lines)
        except SyntaxError as error:
            index = min((error.lineno or 1) - 1, len(lines))
            while index and lines[index - 1].endswith("\\"):
                index -= 1
            magic = _MAGIC.fullmatch(lines[index]) if index < len(lines) else None
            if magic is None:
                raise
            goes_on = lines[index].endswith("\\")
            lines[index] = magic["indent"] + _as_python(magic["target"] or "", magic["command"])
            while goes_on and index + 1 < len(lines):
                index += 1
                goes_on = lines[index].endswith("\\")
                lines[index] = ""


def _parse_indented(lines: list[str]) -> ast.Module:
    """IPython lets a whole cell be indented."""
    code = [line for line in lines if line.strip() and not line.lstrip().startswith("#")]
    if not code or not code[0].startswith((" ", "\t")):
        return parse("\n".join(lines))
    try:
        tree = ast.increment_lineno(parse("\n".join(["if True:", *lines])), -1)
    except SyntaxError as error:
        error.lineno = max((error.lineno or 1) - 1, 1)
        raise
    block = tree.body[0]
    assert isinstance(block, ast.If)
    tree.body[:1] = block.body
    return tree


def _as_python(target: str, command: str) -> str:
    if re.match(r"%?(run|load|store)\s", command):
        return target + UNSEEN_CODE
    if timed := re.fullmatch(r"(%time\s+)(.+)", command):
        filler = target or "pass;"
        line = filler.ljust(len(target) + len(timed[1])) + timed[2]
        if _is_python(line):
            return line
        return target + UNSEEN_CODE
    if target:
        return f"{target}_()"  # a value that is not known
    return "pass"


def _is_python(line: str) -> bool:
    try:
        parse(line)
    except SyntaxError:
        return False
    return True
