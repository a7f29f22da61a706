"""The fixer fit-operands."""

from collections.abc import Callable, Iterator, Mapping

from onnxlint.facts import Facts
from onnxlint.facts.contracts.breaches import Breach, first_breach, terms_of
from onnxlint.facts.contracts.clauses import Length, Shape
from onnxlint.facts.contracts.table import CONTRACTS
from onnxlint.facts.contracts.terms import UNKNOWN, Operand, Terms, Undecided
from onnxlint.facts.types import shape_of
from onnxlint.fixers import BuiltInFixer, Repair, safe_if
from onnxlint.fixers.building import Builder
from onnxlint.fixers.fit_operands import changes, packed_weights
from onnxlint.fixers.fit_operands.changes import Change, Misfit
from onnxlint.fixers.fit_operands.rewrites import REWRITES
from onnxlint.fixers.preconditions import attempt
from onnxlint.model.edit import Editor
from onnxlint.model.graph import Node
from onnxlint.releases import Release
from onnxlint.text import listing

_EXPLANATION = """\
Give a node's operands and attributes the form that its kernel demands.

It tries small changes until the whole contract of the op holds: an operand loses or gains dims of size 1, is
regrouped, transposed or repeated; an attribute gets the value that the weights imply. A few nodes become
other ops, as a Gemm on three dims does, and the weights of a MatMulNBits are packed anew.

Precondition: the change keeps every element and its order, and so has one reading. Whatever picks among
readings, such as another axis, needs `--unsafe-fixes`.
"""
FIXER = BuiltInFixer("fit-operands", _EXPLANATION)

_MOST_CHANGES = 6
_IN_STANDARD_OPS = {
    "MatMulNBits": packed_weights.unpack,
    "GatherBlockQuantized": packed_weights.gather_unpacked,
}
_IN_FLOAT = _IN_STANDARD_OPS | {"GatherBlockQuantized": packed_weights.gather_floats}


def repair(facts: Facts, node: Node, terms: Terms, release: Release) -> Repair | None:
    breach = first_breach(terms, release)
    if breach is None or node.scope.is_in_function:
        return None  # another call of the function may need the node as it is
    result = node.output()
    declared = shape_of(result.declared) if result else None
    if declared is not None:
        terms = terms.changed("Y", Operand([UNKNOWN if size is None else size for size in declared]))
    try:
        found = _search(facts, node, terms, release, breach, _MOST_CHANGES)
    except Undecided:
        return None  # a change hangs on something that is not proven
    return None if found is None else _as_repair(node, found, is_miscomputed=not breach.is_checked)


def without_contrib_op(facts: Facts, node: Node) -> Repair | None:
    """For an op on packed weights that a release does not have, or not in this form."""
    change = _unpacking(facts, node, _IN_STANDARD_OPS)
    return None if change is None else _as_repair(node, [change])


def with_float_weights(facts: Facts, node: Node) -> Change | None:
    """For an op on packed weights that a provider does not take."""
    return _unpacking(facts, node, _IN_FLOAT)


def _unpacking(facts: Facts, node: Node, rewrites: Mapping[str, Callable[[Misfit], Change]]) -> Change | None:
    rewrite = rewrites.get(node.op_type) if node.domain == "com.microsoft" else None
    if rewrite is None or node.scope.is_in_function or node.attribute("weight_prepacked"):
        return None
    terms = terms_of(facts, node, CONTRACTS[node.domain, node.op_type])
    return attempt("unpack its weights", node, lambda: rewrite(Misfit(facts, node, terms)))


def _by_name(name: str, misfit: Misfit) -> Change | None:
    return attempt(f"use {name}", misfit.node, lambda: REWRITES[name](misfit))


def _as_repair(node: Node, found: list[Change], *, is_miscomputed: bool = False) -> Repair:
    def apply(editor: Editor) -> None:
        build = Builder(editor, node)
        for change in found:
            change.write(build)

    is_safe = all(change.is_safe for change in found)
    summary = f"change {node}: {listing(dict.fromkeys(change.summary for change in found))}"
    return Repair(
        FIXER,
        summary if is_safe else f"{summary}, if that is what was meant",
        apply,
        [node],
        safe_if(is_safe),
        is_miscomputed=is_miscomputed,
    )


def _search(
    facts: Facts, node: Node, terms: Terms, release: Release, breach: Breach, budget: int
) -> list[Change] | None:
    """Changes that leave no breach. Each must get further through the contract than the one before."""
    for change in _candidates(facts, node, terms, breach):
        if change.terms is None:
            return [change]
        later = first_breach(change.terms, release)
        if later is None:
            return [change]
        if budget > 1 and _progress(terms, later) > _progress(terms, breach):
            rest = _search(facts, node, change.terms, release, later, budget - 1)
            if rest is not None:
                return [change, *rest]
    return None


def _progress(terms: Terms, breach: Breach) -> tuple[int, int]:
    names = breach.clause.names.split() if isinstance(breach.clause, Shape | Length) else []
    operand = names.index(breach.name) if breach.name in names else 0
    return terms.contract.clauses.index(breach.clause), operand


def _candidates(facts: Facts, node: Node, terms: Terms, breach: Breach) -> Iterator[Change]:
    misfit = Misfit(facts, node, terms)
    yield from changes.exact(misfit, breach)
    for guess in breach.clause.guesses:
        change = _by_name(guess, misfit) if guess in REWRITES else changes.guessed(misfit, breach, guess)
        if change:
            yield change
    yield from changes.likely(misfit, breach)
