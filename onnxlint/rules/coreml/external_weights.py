from collections.abc import Iterator

from onnxlint.fixers import embed_weights
from onnxlint.model import tensors
from onnxlint.releases import span
from onnxlint.rules import Problem, Subject
from onnxlint.rules.coreml.reported import rule
from onnxlint.rules.explanation import explain
from onnxlint.text import quote

EXPLANATION = explain(
    finds="""
    CoreML takes a node whose weights are external data, and users report a crash on 1.23 to 1.27.
    """,
    why="""
    Session creation ends with SIGBUS or "model_path must not be empty" (onnxruntime#28005). The last release
    is taken from the date on which the fix was merged.
    """,
    fix_safety="""
    Safe. `fix` stores the weights in the model file itself. There is no repair for a model that would then be
    over the 2 GB that one file can hold.
    """,
)

_RELEASES = span(23, 28)


def check(subject: Subject) -> Iterator[Problem]:
    if subject.target.release not in _RELEASES or not tensors.data_locations(subject.facts.model):
        return
    view, repair = subject.plan.view, embed_weights.embed(subject.facts)
    for node in subject.plan.partition_of:
        for value in filter(None, map(view.original_value, node.reads())):
            if value.initializer is not None and tensors.is_external(value.initializer):
                yield Problem(
                    f"{view.label(node)} reads {quote(value.name)} from external data, which may "
                    "crash session creation",
                    view.original(node),
                    value.name,
                    because='users report SIGBUS, or "model_path must not be empty"',
                    repair=repair,
                    fixed_in=_RELEASES.fixed_in,
                    cause="external",
                )


RULE = rule("CML011", "external-weights", EXPLANATION, check, embed_weights.FIXER)
