import math
import re
from collections.abc import Iterator

from onnxlint.facts import Facts
from onnxlint.facts.types import shape_of
from onnxlint.findings import Evidence, Severity
from onnxlint.fixers import correct_annotations, rewrite_for_provider
from onnxlint.fixers.equivalents import web_workarounds
from onnxlint.model.graph import Node, Value
from onnxlint.rules import Problem, Rule, Subject
from onnxlint.rules.explanation import explain
from onnxlint.rules.web.builds import is_web
from onnxlint.runtime.session import run_session
from onnxlint.text import quote

EXPLANATION = explain(
    finds="""
    A tensor is declared with another shape than it has, which is fatal in onnxruntime-web.

    ONNX Runtime can also make such a conflict itself: its inference takes the Size of a Shape for the number
    of elements of the tensor, and later folds it to the rank.
    """,
    why="""
    The Python package only warns, so the stale shape goes unnoticed. onnxruntime-web stops with "Can't merge
    shape info", and does not name the tensor.
    """,
    fix_safety="""
    Safe. `fix` drops the stale sizes, and puts the rank in place of such a Size.
    """,
)

_STRICT = {"session.strict_shape_type_inference": "1"}
_CONFLICT = re.compile("Can't merge shape info|Mismatch between number of inferred and declared")


def check(subject: Subject) -> Iterator[Problem]:
    problems = [*_stale_declarations(subject.facts), *_sizes_of_shapes(subject.facts)]
    # `--static` promises that no session is made for a CPU.
    may_ask = subject.has_session or not subject.target.provider.is_cpu
    if not (subject.has_session or (problems and may_ask)):
        yield from problems
        return
    # With this setting, the Python package is as strict.
    strict = run_session(subject.runtimes, subject.facts.model, subject.target.on_cpu(), config=_STRICT)
    if _CONFLICT.search(strict.message):
        unplaced = Problem(
            "a declared shape contradicts the inferred one, so the model does not load",
            evidence=Evidence.OBSERVED,
            detail=strict.message,
        )
        yield from problems or [unplaced]
    elif not strict.loaded:
        yield from problems


def _stale_declarations(facts: Facts) -> Iterator[Problem]:
    for node in facts.nodes:
        for value in () if node.scope.is_in_function else filter(None, node.outputs):
            declared, actual = shape_of(value.declared), facts.shapes.of(value)
            if declared is None or actual is None:
                continue
            pairs = enumerate(zip(declared, actual, strict=False))
            axes = [at for at, (size, dim) in pairs if isinstance(dim, int) and size not in (None, dim)]
            if len(declared) != len(actual) or axes:
                yield _stale(facts, value, declared, axes if len(declared) == len(actual) else None)


def _stale(facts: Facts, value: Value, declared: tuple[int | None, ...], axes: list[int] | None) -> Problem:
    sizes = ", ".join("?" if size is None else str(size) for size in declared)
    if axes is None:
        repair = correct_annotations.forget_ranks([value])
    else:
        repair = correct_annotations.forget_shape(value, axes)
    return Problem(
        f"{quote(value.name)} is declared as [{sizes}] but is {facts.shapes.describe(value)}, "
        "so the model does not load",
        value.producer,
        value.name,
        because="onnxruntime-web refuses what the Python package only warns of",
        repair=repair,
        cause="declared",
    )


def _sizes_of_shapes(facts: Facts) -> Iterator[Problem]:
    for node in facts.nodes_of("Size"):
        shape = facts.flow.producer(node.input(0), "Shape")
        sizes = shape and facts.shapes.static(shape.input(0))
        if sizes and math.prod(sizes) != len(sizes) and _sets_a_size(facts, node):
            yield Problem(
                f"{node} gets two different values in shape inference, so the model does not load",
                node,
                because="ONNX Runtime first takes the Size of a Shape for the number of elements",
                repair=rewrite_for_provider.rewritten(facts, node, web_workarounds.size_as_constant),
                cause="size",
            )


def _sets_a_size(facts: Facts, size: Node) -> bool:
    return any(use.node.is_op("Range") for use in facts.flow.uses(size.output()))


RULE = Rule(
    "WEB006",
    "web-stale-shape",
    Severity.ERROR,
    EXPLANATION,
    check,
    fixers=(correct_annotations.FIXER, rewrite_for_provider.FIXER),
    for_providers=is_web,
    vagueness=1,
    effect="load",
)
