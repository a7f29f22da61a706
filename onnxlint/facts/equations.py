"""The equation of an Einsum, with a letter for every axis."""

from collections import Counter
from string import ascii_letters, ascii_lowercase
from typing import NamedTuple

from onnxlint.facts import Facts
from onnxlint.model.graph import Node


class Equation(NamedTuple):
    """In lower case, with an explicit result and no ellipsis."""

    operands: list[str]
    result: str
    ellipses: list[int]
    """For each operand that had an ellipsis, how many axes it stood for."""

    def __str__(self) -> str:
        return f"{','.join(self.operands)}->{self.result}"


def equation_of(facts: Facts, node: Node) -> Equation | None:
    """None where it is malformed, or a rank is not known."""
    left, arrow, result = str(node.attribute("equation", "")).replace(" ", "").partition("->")
    terms, shapes = left.split(","), [facts.shapes.of(value) for value in node.inputs]
    counts = Counter(left.replace("...", "").replace(",", ""))
    if len(terms) != len(shapes) or None in shapes or not set(counts) <= set(ascii_letters):
        return None
    hidden = [
        len(shape or ()) - len(term.replace("...", "")) for term, shape in zip(terms, shapes, strict=True)
    ]
    if any(
        count < 0 or (count and term.count("...") != 1) for term, count in zip(terms, hidden, strict=True)
    ):
        return None
    if not arrow:
        result = "..." + "".join(sorted(letter for letter, count in counts.items() if count == 1))
    if len(counts) + max(hidden) > len(ascii_lowercase) or not set(result.replace("...", "")) <= set(counts):
        return None
    letters = str.maketrans(dict(zip(counts, ascii_lowercase, strict=False)))
    spare = ascii_lowercase[len(counts) :][: max(hidden)]

    def spelled(term: str, count: int) -> str:
        return term.translate(letters).replace("...", spare[len(spare) - count :])

    return Equation(
        [spelled(term, count) for term, count in zip(terms, hidden, strict=True)],
        spelled(result, len(spare)),
        [count for term, count in zip(terms, hidden, strict=True) if "..." in term],
    )
