"""Small helpers for the wording of messages."""

import difflib
import os
import re
import shlex
from collections.abc import Iterable


def printable(text: str) -> str:
    """Spell out control characters, so that a name from a file cannot drive the terminal."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def quote(name: str) -> str:
    return f"'{name}'"


def quoted_in(message: str) -> list[str]:
    return re.findall(r"(?<!\w)'(.*?)'(?!\w)", message)


def for_shell(words: Iterable[str]) -> str:
    """A command, or part of one, in which each word stays one argument when it is pasted into a shell."""
    return " ".join(map(_shell_word, words))


def _shell_word(word: str) -> str:
    if os.name == "nt":
        # No one quoting is safe in both cmd and PowerShell, so what either would expand is left out.
        return word if re.fullmatch(r"[\w.:/\\=-]+", word) else '"' + re.sub(r'["$`%!]', "?", word) + '"'
    if word.isprintable():
        return shlex.quote(word)
    # A report never shows a control character as it is.
    spelled = ""
    for character in word:
        if character.isprintable() and character not in "\\'!":
            spelled += character
        else:
            spelled += "".join(f"\\{byte:03o}" for byte in character.encode(errors="surrogateescape"))
    return f"$'{spelled}'"


def plural(count: int, noun: str) -> str:
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"


def listing(items: Iterable[str], limit: int = 4, last: str = "and") -> str:
    """'a, b and c', cut short with a count when there are more than `limit`."""
    words = list(items)
    if len(words) > limit:
        words = [*words[: limit - 1], f"{len(words) - limit + 1} more"]
    if len(words) < 2:
        return "".join(words)
    return f"{', '.join(words[:-1])} {last} {words[-1]}"


def did_you_mean(word: str, choices: Iterable[str], cutoff: float = 0.5) -> str:
    """A clause that names the nearest choice, or nothing when none is near."""
    by_lower = {choice.lower(): choice for choice in choices}
    nearest = difflib.get_close_matches(word.lower(), by_lower, n=1, cutoff=cutoff)
    return f"; did you mean {quote(by_lower[nearest[0]])}?" if nearest else ""


def size(count: int) -> str:
    """'1.5 MB' for a number of bytes."""
    step = min((len(str(count)) - 1) // 3, 3)
    return f"{count / 1000**step:.{1 if step else 0}f} {('B', 'kB', 'MB', 'GB')[step]}"


def percent(share: float) -> str:
    """With two digits, however small."""
    if share >= 0.1:
        return f"{share:,.0%}"
    return f"{100 * share:.2g}%" if share >= 1e-6 or not share else f"{share:.0e}"
