"""The nodes that break their contracts."""

import re
from collections.abc import Collection, Hashable, Iterator
from typing import Any, NamedTuple

from onnx import AttributeProto

from onnxlint.facts import Facts
from onnxlint.facts.contracts.clauses import Axes, Clause, Contract, Holds, Length, Shape
from onnxlint.facts.contracts.table import CONTRACTS
from onnxlint.facts.contracts.terms import ABSENT, UNKNOWN, Operand, Size, Terms, differ
from onnxlint.facts.objections import unfit_branch
from onnxlint.model.graph import Node, Value
from onnxlint.releases import Release
from onnxlint.text import listing

_MOST_SETTINGS = 8  # as in the scales of a Resize
_LISTS = {AttributeProto.INTS: "ints", AttributeProto.FLOATS: "floats", AttributeProto.STRINGS: "strings"}


class Breach(NamedTuple):
    clause: Clause
    name: str | None
    """The input or attribute at fault, where the clause is about one."""
    why: str
    is_checked: bool
    """Whether the release refuses the node. Otherwise its results are wrong."""


def breaches(facts: Facts, release: Release) -> Iterator[tuple[Node, Terms, Breach]]:
    """The first breach of each node.

    Only constants count where the other shapes may mean nothing: after a fault, and in a loop body or a
    computed branch, which the graph may keep from running on such shapes. Inference at load time does
    not ask that.
    """
    if not facts.nodes_of(*{op_type for _, op_type in CONTRACTS}):
        return
    spoiled: set[Value | None] = set()
    kept: set[Hashable] = set()  # layers repeat
    conflicts = {conflict.node for conflict in facts.shapes.conflicts}
    for node in facts.nodes:
        is_faulty = node in conflicts
        contract = CONTRACTS.get((node.domain, node.op_type))
        if contract and not node.body and node.scope not in facts.shapes.dead:
            is_refused = node in facts.types.errors
            if is_refused and unfit_branch(facts, node):
                continue
            hidden = set(node.inputs) if _may_be_guarded(facts, node) and not is_refused else spoiled
            question = _question(facts, node, hidden)
            if question not in kept:
                terms = terms_of(facts, node, contract, hidden)
                if breach := first_breach(terms, release):
                    is_faulty = True
                    yield node, terms, breach
                else:
                    kept.add(question)
        if is_faulty or (spoiled and not spoiled.isdisjoint(node.reads())):
            spoiled.update(filter(None, node.outputs))


def _question(facts: Facts, node: Node, hidden: Collection[Value | None]) -> Hashable:
    """All that the contract looks at, without the names. The values of weights never count."""
    operands: list[Hashable] = []
    for value in node.inputs:
        known, dtype = facts.shapes.known(value), facts.types.dtype(value)
        is_weight = dtype == "float" and known.array is not None and known.array.size > _MOST_SETTINGS
        operands.append(value and (known.expressions, dtype, is_weight or known.content, value in hidden))
    attributes = [attribute.SerializeToString() for attribute in node.attributes.values()]
    is_refused = node in facts.types.errors
    return node.domain, node.op_type, node.opset, len(node.outputs), is_refused, *attributes, *operands


def may_not_run(node: Node) -> bool:
    return any(owner.subgraphs for owner in node.scope.owners)


def _may_be_guarded(facts: Facts, node: Node) -> bool:
    """Whether the graph may keep the node from running on such shapes. An If on a fed flag does not."""
    for owner in node.scope.owners:
        is_on_a_flag = owner.is_op("If") and facts.flow.source(owner.input(0)) in facts.dependence.fed
        if owner.subgraphs and not is_on_a_flag:
            return True
    return False


def terms_of(facts: Facts, node: Node, contract: Contract, hidden: Collection[Value | None] = ()) -> Terms:
    def operand(value: Value) -> Operand:
        known = facts.shapes.known(value)
        if known.shape is None or (value in hidden and facts.constants.tensor(value) is None):
            return Operand(name=value.name, dtype=facts.types.dtype(value))
        sizes: list[Size] = [dim if isinstance(dim, int) else UNKNOWN for dim in known.shape]
        return Operand(sizes, known.array, facts.types.dtype(value), value.name)

    given: dict[str, Any] = {}
    for name, attribute in node.attributes.items():
        if attribute.type in _LISTS:
            if entries := getattr(attribute, _LISTS[attribute.type]):
                given[name] = Operand([len(entries)], entries)
        elif attribute.type == AttributeProto.TENSOR:
            given[name] = Operand(attribute.t.dims)
        else:
            given[name] = node.attribute(name)
    # An attribute that the op does not have must not stand in for a term.
    given = {name: value for name, value in given.items() if name not in contract.terms}
    operands = [operand(value) if value and not value.is_omitted else ABSENT for value in node.inputs]
    given |= {name: each for name, each in zip(contract.inputs.split(), operands, strict=False) if each}
    given |= {"inputs": operands, "outputs": len(node.outputs), "blanks": node.inputs.count(None)}
    return Terms(contract, given | {"opset": node.opset, "is_refused": node in facts.types.errors})


def first_breach(terms: Terms, release: Release) -> Breach | None:
    for clause in terms.contract.clauses if terms.decide(terms.contract.when) else ():
        if release in clause.releases and terms.decide(clause.when):
            is_checked = release.minor >= clause.checked_since
            for name, why in _faults(terms, clause):
                if is_checked or _does_harm(terms, clause, name):
                    return Breach(clause, name, why, is_checked)
    return None


def allowed_shapes(terms: Terms, clause: Shape) -> list[list[Size]] | None:
    shapes = [terms.value(pattern) for pattern in clause.allowed.split(" | ")]
    if not all(isinstance(shape, list) for shape in shapes):
        return None
    known = []
    for shape in shapes:
        known.append([size if isinstance(size, int) else UNKNOWN for size in shape])
    return known


def _does_harm(terms: Terms, clause: Clause, name: str | None) -> bool:
    if isinstance(clause, Shape):
        counts = [Operand(shape).size for shape in allowed_shapes(terms, clause) or ()]
    elif isinstance(clause, Length):
        counts = [terms.value(clause.count)]
    else:
        return True
    return all((terms[name or ""].size < count) is True for count in counts)


def _faults(terms: Terms, clause: Clause) -> Iterator[tuple[str | None, str]]:
    if isinstance(clause, Holds):
        if terms.decide(clause.condition) is False:
            yield None, re.sub(r"\{(.*?)\}", lambda match: str(terms.value(match[1])), clause.otherwise)
    elif isinstance(clause, Axes):
        yield from _axes_outside(terms, clause)
    elif isinstance(clause, Shape | Length):
        for name in clause.names.split():
            operand = terms[name]
            if not isinstance(operand, Operand) or operand.shape is None:
                continue
            if isinstance(clause, Length):
                count = terms.value(clause.count)
                if isinstance(count, int) and (operand.size != count) is True:
                    spelled = _spelled(clause.count, count)
                    yield name, f"{_its(name, operand)} has length {operand.size}, not {spelled}"
            elif (shapes := allowed_shapes(terms, clause)) and all(differ(operand.shape, s) for s in shapes):
                wanted = dict.fromkeys(map(_spelled, clause.allowed.split(" | "), shapes))
                yield name, f"{_its(name, operand)} is {operand.shape}, not {listing(wanted, last='or')}"


def _axes_outside(terms: Terms, clause: Axes) -> Iterator[tuple[str, str]]:
    given, rank = terms[clause.name], terms.value(clause.rank)
    axes = terms.value(f"{clause.name}.values") if isinstance(given, Operand) else [given]
    if isinstance(axes, list) and isinstance(rank, int):
        for axis in axes:
            if isinstance(axis, int) and not -rank <= axis < rank:
                limits = f"its axes are {-rank} to {rank - 1}" if rank else "a scalar has none"
                data = terms["inputs"][0]
                yield clause.name, f"it is given axis {axis} for {data}, and {limits}"


def _its(name: str, operand: Operand) -> str:
    name = {"X": "input", "W": "weights"}.get(name, name)
    return f"its {name}" if operand.name is None else f"its {name} '{operand.name}'"


def _spelled(expression: str, value: object) -> str:
    """'[4] ([filters])', but the value alone where the expression is no plainer."""
    is_plain = re.fullmatch(r"[\w ,*+\[\]]+", expression) and not re.search(r"\w\[|\[\*| \*\w", expression)
    expression = re.sub(r"\b_\b", "?", expression)
    return f"{expression} = {value}" if is_plain and expression != str(value) else str(value)
