from collections.abc import Iterator

from onnxlint.diagnosis.not_a_number import find_nan
from onnxlint.findings import Evidence, Severity
from onnxlint.rules import Problem, Rule, Subject
from onnxlint.rules.explanation import explain

EXPLANATION = explain(
    finds="""
    An output holds NaN even on the CPU with optimizations off.

    The finding names the node where the NaN starts. It is an error on your own inputs (`--inputs`), and where
    the NaN comes from the model's constants. Made-up inputs count only if small positive ones give NaN too.
    It is then a warning where an output holds nothing else, also if that is so in one branch only, and
    otherwise a note.
    """,
    why="""
    The NaN is the model's own: no optimizer and no other provider had a part in it.
    """,
    fix_safety="""
    There is no fixer. Look at the node that the finding names, and give real inputs with `--inputs` if they
    were made up.
    """,
)


def check(subject: Subject) -> Iterator[Problem]:
    nan = find_nan(subject.experiment) if subject.has_session else None
    if nan is None:
        return
    message = f"NaN starts at {nan.place} and reaches the outputs"
    advice = None
    if nan.severity is not Severity.ERROR:
        advice = "the inputs were made up; give real ones with --inputs"
    yield Problem(
        f"{message} when {nan.branch}" if nan.branch else message,
        nan.start.producer,
        nan.start.name,
        advice=advice,
        severity=nan.severity,
    )


RULE = Rule(
    "RUN003", "result-is-nan", Severity.ERROR, EXPLANATION, check, evidence=Evidence.OBSERVED, vagueness=4
)
