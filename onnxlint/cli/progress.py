"""One line on the terminal that says what is going on, and goes away when there is something to print."""

import os
import shutil
import sys

from onnxlint.text import printable

_shown = [0]


def show(message: str) -> None:
    if sys.stderr.isatty() and os.environ.get("TERM") != "dumb":
        text = printable(message)[: shutil.get_terminal_size().columns - 5] + " ..."
        sys.stderr.write(f"\r{text:<{_shown[0]}}")
        sys.stderr.flush()
        _shown[0] = len(text)


def clear() -> None:
    if _shown[0]:
        sys.stderr.write(f"\r{'':<{_shown[0]}}\r")
        sys.stderr.flush()
        _shown[0] = 0


def notify(message: str) -> None:
    clear()
    print(f"onnxlint: {printable(message)}", file=sys.stderr)
