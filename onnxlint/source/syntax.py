"""Parse Python, and tell syntax that is too new for this interpreter from a mistake."""

import ast
import re
import sys
import warnings

PYTHON = f"Python {sys.version_info.major}.{sys.version_info.minor}"

# How the line that the parser stops at may look, by the last release that added to that form.
_NEW_FORMS = (
    ((3, 12), r"""\b[rR]?[fF][rR]?(["']).*\{[^}]*(\1|$)"""),  # f"{row["key"]}", or a field over two lines
    ((3, 13), r"\btype\s+\w+\s*[=\[]"),  # type Vector = list[float]
    ((3, 13), r"\b(def|class)\s+\w+\s*\["),  # def first[T](items: list[T])
    ((3, 14), r"""(?<![\w\\'"%])[rR]?[tT][rR]?["']"""),  # t"{name}"
    ((3, 14), r"\bexcept\b[^(]*,"),  # except KeyError, IndexError:
    ((3, 15), r"\blazy\s+(import|from)\b"),  # lazy import json
)
# The same for the parser's own message.
_NEW_MESSAGES = (
    ((3, 12), "f-string expression part cannot include"),
    ((3, 15), "unpacking cannot be used in"),  # [*row for row in rows]
)


def parse(source: str | bytes) -> ast.Module:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # the compiler's remarks on the user's code are not ours to print
        return ast.parse(source)


def is_newer_syntax(error: SyntaxError, line: str) -> bool:
    """`line` is the one that the error names. Only a newer parser could be sure."""
    has_new_form = any(sys.version_info < since and re.search(form, line) for since, form in _NEW_FORMS)
    has_new_message = any(sys.version_info < since and words in error.msg for since, words in _NEW_MESSAGES)
    return has_new_form or has_new_message


def too_new(line: int) -> str:
    return f"line {line} looks like syntax newer than {PYTHON}, which onnxlint runs on"
