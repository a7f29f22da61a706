from collections.abc import Iterator

from onnxlint.findings import Severity
from onnxlint.precision.faults import HARMFUL
from onnxlint.precision.trial import HalfTrial, has_half_types
from onnxlint.rules import Problem, Rule, Subject
from onnxlint.rules.explanation import explain

EXPLANATION = explain(
    finds="""
    The target computes in float16, and no run on your own inputs has shown that the model bears it.

    The inputs were made up, the model was not run, or its outputs drift by more than 3% with no one tensor to
    blame.
    """,
    why="""
    Whether a tensor fits float16 depends on the inputs, and made-up ones are seldom like real ones.
    """,
    fix_safety="""
    There is no fixer. Give real inputs with `--inputs`: an .npz file, or a folder of them.
    """,
)

_ASK = "give real inputs with --inputs"


def check(subject: Subject) -> Iterator[Problem]:
    trial, is_made_up = subject.half_trial, subject.samples is None
    is_asked_for = has_half_types(subject.facts) or not is_made_up
    if isinstance(trial, str) and is_asked_for:
        yield Problem("the model was not run in true float16", because=trial)
    if not isinstance(trial, HalfTrial) or trial.is_certain:
        return
    if fault := trial.fault:
        message = f"on made-up inputs, {fault.what}; real ones may not do that"
        yield Problem(message, fault.node, because=fault.why, advice=_ASK)
    elif is_made_up and is_asked_for:
        yield Problem("float16 was tried only on made-up inputs, which prove little", advice=_ASK)
    elif trial.drift.error > HARMFUL and not is_made_up:
        advice = "`onnxlint fix --precision float16` on the float32 model converts only what the outputs bear"
        yield Problem(
            f"in float16, {trial.drift}, with no one tensor to blame",
            advice=trial.runs.arithmetic.advice or advice,
        )


RULE = Rule(
    "NUM005",
    "half-not-proven",
    Severity.INFO,
    EXPLANATION,
    check,
    for_providers=lambda provider: provider.computes_in_half,
    vagueness=3,
)
