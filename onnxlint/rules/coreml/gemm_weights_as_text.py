from collections.abc import Iterator

from onnxlint.findings import Severity
from onnxlint.fixers import rewrite_for_provider
from onnxlint.rules import Problem, Subject
from onnxlint.rules.coreml.reported import rule, taken
from onnxlint.rules.explanation import explain

EXPLANATION = explain(
    finds="""
    An MLProgram gets large Gemm weights with `transB=0`, which users report to take minutes to load.

    A MatMul and an Add count, as the optimizer makes a Gemm of them. The finding is a note from 1 MB of such
    weights, and a warning from 64 MB.
    """,
    why="""
    The provider transposes such weights and writes them into the program's text: 3.7 GB of it and 17 GiB of
    memory for one model (onnxruntime#32212).
    """,
    fix_safety="""
    Safe. From 64 MB, `fix` stores the weights transposed, for a Gemm with `transB=1`. For a MatMul, a session
    with `disabled_optimizers=["MatMulAddFusion"]` avoids the Gemm too.
    """,
)

_NOTABLE, _HARMFUL = 10**6, 64 * 10**6


def check(subject: Subject) -> Iterator[Problem]:
    view = subject.plan.view
    gemms = [
        (node, value)
        for node, _ in taken(subject, "Gemm", ml_program=True)
        if not node.attribute("transB") and (value := node.input(1))
    ]
    total = sum(view.facts.cost.bytes(weights) for _, weights in gemms)
    if total < _NOTABLE:
        return
    is_harmful = total >= _HARMFUL
    for node, weights in gemms:
        original, advice, repair = None, None, None
        if stored := view.original_value(weights):
            original = next((use.node for use in stored.uses if use.position == 1), None)
        if original and original.is_op("MatMul"):
            advice = 'create the session with disabled_optimizers=["MatMulAddFusion"]'
        if original and is_harmful:
            repair = rewrite_for_provider.transposed_weights(subject.facts, original)
        yield Problem(
            f"{total / 1e6:.0f} MB of Gemm weights with transB=0 may make the model slow to load",
            original or view.original(node),
            because="users report that the provider writes them into the MLProgram as text, at many "
            "times the size",
            advice=advice,
            repair=repair,
            severity=None if is_harmful else Severity.INFO,
            cause="transB",
        )


RULE = rule("CML012", "gemm-weights-as-text", EXPLANATION, check, rewrite_for_provider.FIXER)
