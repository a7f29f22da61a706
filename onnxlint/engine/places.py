"""Describe where a problem is, so that a later run can tell whether it is the same one."""

import hashlib
from functools import cached_property

from onnxlint.facts import Facts
from onnxlint.findings import Place
from onnxlint.model.graph import Node, Value
from onnxlint.rules import Problem
from onnxlint.text import quoted_in


class Places:
    def __init__(self, facts: Facts | None) -> None:
        """`facts` is None for a Python file."""
        self._facts = facts

    def of(self, problem: Problem) -> Place:
        facts, tensor = self._facts, problem.tensor or ""
        if facts is None or not (problem.node or tensor):
            return Place(tensor or _subject_of(problem))
        value = facts.graph.values.get(tensor)
        node = problem.node or (value.producer if value else None)
        if node is None:
            number, among = self._numbers.get(value, (0, 0))
            kind = "input" if value and value.is_input else "tensor"
            return Place(tensor, kind=kind, number=number, among=among)
        values = [value for value in node.inputs if value]
        return Place(
            node.name,
            tensor,
            node.op_type,
            *self._numbers.get(node, (0, 0)),
            types=tuple(sorted({facts.types.dtype(value) or "" for value in values} - {""})),
            inputs=tuple(sorted({value.name for value in values if _is_fed(value)})),
        )

    @cached_property
    def _numbers(self) -> dict[Node | Value | None, tuple[int, int]]:
        """For each node, input and weight: which of its kind it is, and how many there are."""
        assert self._facts
        kinds: dict[object, list[Node | Value]] = {}
        for node in self._facts.nodes:
            kinds.setdefault(node.op_type, []).append(node)
        for value in self._facts.graph.values.values():
            if value.producer is None:
                kinds.setdefault(value.is_input, []).append(value)
        numbers: dict[Node | Value | None, tuple[int, int]] = {}
        for alike in kinds.values():
            numbers.update((item, (number, len(alike))) for number, item in enumerate(alike, 1))
        return numbers


def _is_fed(value: Value) -> bool:
    return value.is_input and value.initializer is None and value.scope.owner is None


def _subject_of(problem: Problem) -> str:
    """What a problem of the whole file is about, in terms that outlast a new wording."""
    if isinstance(problem.cause, str):
        return problem.cause
    if problem.extent:
        return problem.extent.what
    return next(iter(quoted_in(problem.message)), "")


def identity_of(first: Problem) -> str:
    """Tells a finding from the others of its rule in the file, and does not depend on which those are."""
    if first.cause is not None:
        described = _described(first.cause)
    else:
        others = [name for name in quoted_in(first.message) if not first.node or name != first.node.name]
        described = _described((first.node, first.tensor, others[:1], first.extent and first.extent.what))
    return hashlib.sha256(described.encode(errors="backslashreplace")).hexdigest()[:12]


def _described(item: object) -> str:
    """The same in every run. A node goes by its results, as exporters number and rename nodes freely."""
    if isinstance(item, Node):
        around = _described(item.scope.owner) + item.scope.role if item.scope.owner else ""
        return f"{around}{item.op_type}{list(item.proto.output)}"
    if isinstance(item, tuple | list):
        return str([_described(part) for part in item])
    if isinstance(item, frozenset):
        return str(sorted(map(_described, item)))
    if item is None or isinstance(item, str | int | float):
        return str(item)
    text = str(getattr(item, "name", item))
    return type(item).__name__ if " at 0x" in text else text
