import re
from collections.abc import Iterator

from onnxlint.facts import Facts
from onnxlint.facts.demands import is_conditional, symbols_in
from onnxlint.facts.emptiness import is_cache_length
from onnxlint.facts.empty_operands import reshape_fails
from onnxlint.facts.limits import Limit
from onnxlint.facts.needs import POOLS
from onnxlint.findings import Severity
from onnxlint.fixers import allow_empty, follow_size
from onnxlint.model.dims import InputDim, describe_dims
from onnxlint.model.graph import Node
from onnxlint.rules import Problem, Rule, Subject
from onnxlint.rules.explanation import explain
from onnxlint.rules.shapes.baked_size import baked_dims
from onnxlint.rules.shapes.wording import shortage

EXPLANATION = explain(
    finds="""
    The model runs only from some size of an input dim.

    Each strided convolution or pool shrinks its input, until the next window no longer fits. A TopK with a
    constant k, a reflecting Pad, an STFT and a constant index need some length too. Constant indices into the
    batch are left by a loop that was unrolled while tracing, so they are a warning. So is a Reshape that
    cannot take an empty cache.
    """,
    why="""
    A least size is by design, and worth knowing: a smaller input fails with an error that names no input. A
    pool with too small an input does not always fail. By release, it also gives an empty tensor, or pools a
    part of a window.
    """,
    fix_safety="""
    With `--unsafe-fixes`, `fix` limits the k of a TopK to the number of candidates, and lets a Reshape take
    an empty tensor. That is unsafe, since the model then gives a result where it failed, and that may not be
    the one that was meant. For other nodes, pad the input to the size that the finding gives.
    """,
)

_ORDINARY_SIZE = 64
_PAST = re.compile(r"past_\w*len(gth)?")


def check(subject: Subject) -> Iterator[Problem]:
    facts = subject.facts
    if not facts.shapes.input_symbols:
        return
    baked = baked_dims(facts)
    limits = [limit for limit in facts.limits if limit.kind == "at_least" and baked.isdisjoint(limit.dims)]
    least: dict[InputDim, int] = {}
    alike: dict[tuple[Node, int], list[Limit]] = {}
    # A demand on several dims counts only if it asks for more than they need on their own.
    for limit in sorted(limits, key=lambda limit: (len(limit.dims), -limit.size)):
        if limit.size > max(least.get(dim, 1) for dim in limit.dims):
            least |= dict.fromkeys(limit.dims, limit.size)
            alike.setdefault((limit.demand.node, limit.size), []).append(limit)
    for group in alike.values():
        yield from _problems(facts, group)
    is_optimized = subject.target.session.opt_level != "disable"
    yield from _emptied(facts, {*baked, *least}, is_optimized=is_optimized)


def _emptied(facts: Facts, reported: set[InputDim], *, is_optimized: bool) -> Iterator[Problem]:
    """Reshapes that fail on the empty tensor which the least size of a dim gives them."""
    dims = facts.shapes.input_symbols
    ordinary = dict.fromkeys(dims, _ORDINARY_SIZE)
    caches = {dim for dim in dims.values() if _PAST.fullmatch(dim.name) or is_cache_length(facts, dim)}
    for node in facts.nodes_of("Reshape"):
        if node.domain or is_conditional(node):
            continue
        for symbol in symbols_in(facts.demands.formulas.shape(node.input(0)) or []):
            if symbol not in dims or dims[symbol] in reported:
                continue
            dim, is_cache = dims[symbol], dims[symbol] in caches
            sizes = {**ordinary, symbol: 0 if is_cache else 1}
            if fault := reshape_fails(facts, node, sizes, is_optimized=is_optimized):
                yield Problem(
                    f"{node} fails if {dim} is {'0, as it is in the first step' if is_cache else '1'}",
                    node,
                    because=fault,
                    repair=allow_empty.reshape(facts, node, sizes),
                    severity=Severity.WARNING if is_cache else None,
                    cause=(dim,),
                )


def _problems(facts: Facts, group: list[Limit]) -> Iterator[Problem]:
    first = group[0]
    dims = tuple(dict.fromkeys(dim for limit in group for dim in limit.dims))
    if len(first.dims) > 1:
        condition = f"{describe_dims(dims)} are {'both' if len(dims) == 2 else 'all'} below {first.size}"
    elif len(dims) > 1:
        condition = f"one of {describe_dims(dims)} is below {first.size}"
    else:
        condition = f"{describe_dims(dims)} is below {first.size}"
    is_unrolled = (
        first.demand.node.is_op("Gather", "SequenceAt") and "batch" in dims[0].name.lower() and len(dims) == 1
    )
    for limit in first.at_each_node():
        node = limit.demand.node
        yield Problem(
            f"{node} {'has no whole window' if node.is_op(*POOLS) else 'fails'} if {condition}",
            node,
            because=shortage(facts, limit),
            repair=follow_size.limit_k(facts, node),
            severity=Severity.WARNING if is_unrolled else None,
            cause=dims,
        )


RULE = Rule(
    "SHP006",
    "smallest-input",
    Severity.INFO,
    EXPLANATION,
    check,
    fixers=(allow_empty.FIXER, follow_size.FIXER),
    vagueness=2,
)
