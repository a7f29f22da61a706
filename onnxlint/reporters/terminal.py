"""Lines for a terminal. Every piece of text is made printable here, so nothing else need remember to."""

import os
from collections.abc import Iterable, Sequence
from typing import TextIO

from onnxlint.text import printable

_STYLES = {"error": "1;31", "warning": "1;33", "info": "1;36", "good": "1;32", "bold": "1", "dim": "2"}

Piece = str | tuple[str, str]
"""Text, or text and the name of its style."""


class Terminal:
    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        # Windows shows colour codes as text in its old console.
        can_colour = os.environ.get("TERM") != "dumb" and (os.name != "nt" or "WT_SESSION" in os.environ)
        is_wanted = bool(os.environ.get("FORCE_COLOR")) or (stream.isatty() and can_colour)
        self._has_colour = is_wanted and not os.environ.get("NO_COLOR")

    def line(self, *pieces: Piece) -> None:
        print("".join(map(self._paint, pieces)).rstrip(" "), file=self._stream)

    def field(self, name: str, text: str | None, style: str = "dim") -> None:
        if text:
            self.line("  ", (f"{name:<8} ", style), text)

    def table(self, rows: Iterable[Sequence[Piece]], indent: str = "  ") -> None:
        listed = list(rows)
        lengths = [list(map(_length, row)) for row in listed]
        widths = [min(max(column), 60) for column in zip(*lengths, strict=True)]
        for row, own in zip(listed, lengths, strict=True):
            gaps = [" " * (max(width - length, 0) + 2) for width, length in zip(widths, own, strict=True)]
            self.line(indent, *(piece for pair in zip(row, gaps, strict=True) for piece in pair))

    def _paint(self, piece: Piece) -> str:
        text, style = (piece, "") if isinstance(piece, str) else piece
        return (
            f"\x1b[{_STYLES[style]}m{printable(text)}\x1b[0m"
            if style and self._has_colour
            else printable(text)
        )


def _length(piece: Piece) -> int:
    return len(printable(piece if isinstance(piece, str) else piece[0]))
