from collections.abc import Iterator

from onnxlint.facts.types import shape_of
from onnxlint.fixers import correct_annotations
from onnxlint.rules import Problem, Subject
from onnxlint.rules.coreml.reported import rule
from onnxlint.rules.explanation import explain
from onnxlint.text import quote

EXPLANATION = explain(
    finds="""
    A CoreML partition returns a tensor with a declared size that holds for only one size of the inputs.
    """,
    why="""
    Making only the inputs dynamic leaves the outputs at the sizes of one resolution, as in SCRFD. The CPU
    only warns at another. Users report that CoreML fails: "static output shape and inferred shape have
    different ranks".
    """,
    fix_safety="""
    Safe. `fix` changes only the annotation, so that those dims are no longer declared fixed. Pinning the
    inputs cures it too.
    """,
)


def check(subject: Subject) -> Iterator[Problem]:
    facts, view = subject.facts, subject.plan.view
    if not facts.shapes.input_symbols:
        return
    inputs = dict.fromkeys(facts.shapes.input_symbols.values())
    samples = [facts.demands.fitting(dict.fromkeys(inputs, size)) for size in (2, 67)]
    for seen in (value for partition in subject.plan.partitions for value in partition.outputs):
        value = view.original_value(seen)
        if value is None:
            continue
        axes = []
        pairs = zip(shape_of(value.declared) or (), facts.shapes.of(value) or (), strict=False)
        for axis, (declared, dim) in enumerate(pairs):
            if declared and len({facts.demands.size([dim], sample) for sample in samples}) > 1:
                axes.append(axis)
        if axes:
            yield Problem(
                f"{quote(value.name)} is declared with fixed sizes, and the run may fail at any "
                "other input size",
                value.producer,
                value.name,
                because=f"it is {facts.shapes.describe(value)}; users report that CoreML holds "
                "results to the declared shape",
                repair=correct_annotations.forget_shape(value, axes),
                cause="static",
            )


RULE = rule("CML010", "static-output-of-dynamic-model", EXPLANATION, check, correct_annotations.FIXER)
