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
    values: list[Value] = []
    for node in facts.nodes:
        if not node.scope.is_in_function and node.scope not in facts.shapes.dead:
            values += filter(None, node.outputs)
    declared = [(value, shape) for value in values if (shape := shape_of(value.declared)) and any(shape)]
    suspects = [(value, shape) for value, shape in declared if _may_differ(facts, value, shape)]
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


def _may_differ(facts: Facts, value: Value, declared: tuple[int | None, ...]) -> bool:
    pairs = zip(declared, facts.shapes.of(value) or (), strict=False)
    return any(size not in (None, dim) for size, dim in pairs)


def _sizes(facts: Facts, value: Value, samples: Sizes) -> list[list[int | None]]:
    """For each axis, its size in each sample."""
    by_axis = []
    for dim in facts.shapes.of(value) or ():
        by_axis.append([facts.demands.size([dim], sizes) for sizes in samples])
    return by_axis


def _wrong_axes(facts: Facts, value: Value, believed: tuple[int | None, ...], samples: Sizes) -> list[int]:
    actual = _sizes(facts, value, samples)
    if len(actual) != len(believed):
        return []
    return [
        axis for axis, size in enumerate(believed) if size is not None and set(actual[axis]) - {None, size}
    ]


def _harm(subject: Subject, misjudged: list[Value], values: list[Value], samples: Sizes) -> str | None:
    static = [value for value in misjudged if None not in (subject.facts.types.shape(value) or ())]
    return _folded_size(subject, static) or _shared_buffer(subject.facts, static, values, samples)


def _folded_size(subject: Subject, static: list[Value]) -> str | None:
    facts = subject.facts
    if subject.target.session.opt_level == "disable":
        return None
    for value in static:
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
    return None


def _shared_buffer(facts: Facts, static: list[Value], values: list[Value], samples: Sizes) -> str | None:
    by_plan = {(facts.types.dtype(v), facts.types.shape(v)): v for v in static if not v.is_output}
    for value in values:
        if value.is_output or facts.flow.is_constant(value):
            continue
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
