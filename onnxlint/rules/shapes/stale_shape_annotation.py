from collections.abc import Iterator

from onnxlint.facts import Facts
from onnxlint.facts.types import shape_of
from onnxlint.findings import Severity
from onnxlint.fixers import correct_annotations
from onnxlint.model.dims import InputDim, input_dims
from onnxlint.model.graph import Value
from onnxlint.rules import Problem, Rule, Subject
from onnxlint.rules.explanation import explain
from onnxlint.text import quote

EXPLANATION = explain(
    finds="""
    A tensor is declared with a size that it does not always have, and ONNX Runtime believes that.

    Where nothing relies on the stale size, the finding is a note.
    """,
    why="""
    Making the batch of a static model dynamic by editing only its inputs leaves the old size in every
    `value_info`. The optimizer then replaces a Shape of such a tensor by a constant, which gives wrong
    results with no error, or plans one buffer for two tensors that turn out to differ.
    """,
    fix_safety="""
    Safe. `fix` drops the stale sizes, and ONNX Runtime infers them again. A note is left alone.
    """,
)

Sizes = list[dict[InputDim, int]]
_RESHAPING = ("Reshape", "Squeeze", "Unsqueeze")
_RESHAPES_FUSE_SINCE = 21


def check(subject: Subject) -> Iterator[Problem]:
    facts = subject.facts
    values = [
        v
        for node in facts.nodes
        if not node.scope.is_in_function and node.scope not in facts.shapes.dead
        for v in node.outputs
        if v
    ]
    declared = [(value, shape) for value in values if (shape := shape_of(value.declared)) and any(shape)]
    suspects = [
        (v, shape)
        for v, shape in declared
        if any(a not in (None, b) for a, b in zip(shape, facts.shapes.of(v) or (), strict=False))
    ]
    if not suspects:
        return
    dims = input_dims(facts.model.proto.graph)
    samples = [facts.demands.fitting(dict.fromkeys(dims, size)) for size in (2, 67)]
    stale = [
        (value, axes) for value, shape in suspects if (axes := _wrong_axes(facts, value, shape, samples))
    ]
    if not stale:
        return
    misjudged = [v for v in values if _wrong_axes(facts, v, facts.types.shape(v) or (), samples)]
    harm = _harm(subject, misjudged, values, samples)
    for value, _ in stale:
        sizes = ["?" if size is None else str(size) for size in shape_of(value.declared) or ()]
        yield Problem(
            f"{quote(value.name)} is declared as [{', '.join(sizes)}] but is {facts.shapes.describe(value)}",
            value.producer,
            value.name,
            because=harm or "nothing in ONNX Runtime relies on it here, but other tools may",
            repair=correct_annotations.forget_shapes(stale) if harm and value is stale[0][0] else None,
            severity=None if harm else Severity.INFO,
            cause="stale",
        )


def _sizes(facts: Facts, value: Value, samples: Sizes) -> list[list[int | None]]:
    return [[facts.demands.size([dim], sizes) for sizes in samples] for dim in facts.shapes.of(value) or ()]


def _wrong_axes(facts: Facts, value: Value, believed: tuple[int | None, ...], samples: Sizes) -> list[int]:
    actual = _sizes(facts, value, samples)
    if len(actual) != len(believed):
        return []
    return [
        axis for axis, size in enumerate(believed) if size is not None and set(actual[axis]) - {None, size}
    ]


def _harm(subject: Subject, misjudged: list[Value], values: list[Value], samples: Sizes) -> str | None:
    facts, is_optimized = subject.facts, subject.target.session.opt_level != "disable"
    static = [value for value in misjudged if None not in (facts.types.shape(value) or ())]
    for value in static if is_optimized else ():
        for node, position in facts.flow.uses(value):
            if node.is_op("Shape", "Size") and position == 0:
                return (
                    f"the optimizer folds {node} to the declared size, so results are silently "
                    "wrong at any other"
                )
        reshape = value.producer if value.producer and value.producer.is_op(*_RESHAPING) else None
        if (
            reshape
            and facts.flow.producer(reshape.input(0), "Reshape")
            and subject.target.release.minor >= _RESHAPES_FUSE_SINCE
        ):
            return f"the optimizer bakes the declared size into {reshape}, so the run fails at any other"
    by_plan = {(facts.types.dtype(v), facts.types.shape(v)): v for v in static if not v.is_output}
    for value in (value for value in values if not value.is_output and not facts.flow.is_constant(value)):
        other = by_plan.get((facts.types.dtype(value), facts.types.shape(value)))
        if other and _sizes(facts, other, samples) != _sizes(facts, value, samples):
            return (
                f"ONNX Runtime may plan one buffer for {quote(other.name)} and "
                f"{quote(value.name)}, and fail when they differ"
            )
    return None


RULE = Rule(
    "SHP005",
    "stale-shape-annotation",
    Severity.WARNING,
    EXPLANATION,
    check,
    fixers=(correct_annotations.FIXER,),
    vagueness=2,
)
