from collections.abc import Iterator
from dataclasses import replace

from onnxlint.diagnosis.blame import RunFailure, failure_of_every_run, failures_of_some_runs
from onnxlint.diagnosis.wording import describe_failure, named_node, own_words, plain_cause
from onnxlint.findings import Evidence, Severity
from onnxlint.model.graph import Node
from onnxlint.rules import Problem, Rule, Subject
from onnxlint.rules.explanation import explain
from onnxlint.rules.sessions.relevance import diagnosed_node, runs_on_same_provider, why_failure_says_nothing
from onnxlint.runtime.session import SessionResult

EXPLANATION = explain(
    finds="""
    A real session fails, crashes or hangs, and no other rule explains why.

    Sessions run in a child process with a time limit (`--timeout`), so a segfault, an abort or an endless
    loop becomes this finding. A failure that comes from optimization is traced to the optimizer responsible.
    With `--static` it appears only when a targeted provider needs the optimized graph and ONNX Runtime cannot
    produce it.

    It is an error where the inputs cannot be the cause: the model does not load, it runs on the same inputs
    with optimizations off, the inputs are your own (`--inputs`), or nothing that the failing node checks
    depends on them. Any other failure is a warning if its condition is known, such as a branch or the size of
    a dim, and otherwise a note.
    """,
    why="""
    An application that creates the same session, and gives it such inputs, fails in the same way.
    """,
    fix_safety="""
    This rule has no fixer of its own. `fix` tries general rewrites near the node, such as a node that only
    copies, another form of the op or another opset, and keeps the first with which real sessions work. One
    that may change a result needs `--unsafe-fixes`. If nothing works, the finding names the session setting
    or the release that does.
    """,
)

_GIVE_INPUTS = "give real inputs with --inputs"


def check(subject: Subject) -> Iterator[Problem]:
    session = subject.session
    if session is None:
        return
    if not subject.has_session:
        node = named_node(subject.facts, session.message)
        yield _problem(describe_failure(session, [node] if node else []), node, session.message)
    elif session.ok:
        for failure in failures_of_some_runs(subject.experiment):
            if runs_on_same_provider(subject, failure.node):
                yield _of_made_up_inputs(failure)
    elif not why_failure_says_nothing(subject):
        yield _of_failed_session(subject, session)


def _of_failed_session(subject: Subject, session: SessionResult) -> Problem:
    experiment, diagnosis = subject.experiment, subject.diagnosis
    assert diagnosis
    may_be_the_inputs = session.loaded and not experiment.has_real_inputs and experiment.control is None
    if may_be_the_inputs and (failure := failure_of_every_run(experiment, subject.probed_target)):
        return _of_made_up_inputs(replace(failure, node=failure.node or diagnosed_node(subject)))
    problem = _problem(diagnosis.summary, diagnosed_node(subject), session.message)
    if session.status != "error" or session.uses_provider is False:
        problem = replace(problem, because=None, detail=None)
    if not diagnosis.is_repeatable:
        return replace(problem, because=diagnosis.cause, severity=Severity.WARNING)
    if diagnosis.highest_level:
        return replace(problem, because=diagnosis.cause, advice=diagnosis.code)
    return problem


def _of_made_up_inputs(failure: RunFailure) -> Problem:
    who, run = failure.node or "the model", failure.run
    verb = {"error": "fails", "crash": f"crashes ({run.message})", "hang": "hangs"}[run.status]
    problem = _problem(
        f"{who} {verb} in every run", failure.node, run.message if run.status == "error" else ""
    )
    if failure.is_certain:
        return problem
    if failure.condition:
        severity = Severity.INFO if failure.is_capacity else Severity.WARNING
        return replace(
            problem, message=f"{who} {verb} {failure.condition}", severity=severity, cause=failure.node
        )
    return replace(
        problem,
        message=f"{who} {verb} on made-up inputs, which may not suit the model",
        advice=_GIVE_INPUTS,
        severity=Severity.INFO,
    )


def _problem(message: str, node: Node | None, ort_text: str) -> Problem:
    return Problem(message, node, because=plain_cause(ort_text), detail=own_words(ort_text) or None)


RULE = Rule(
    "RUN001", "session-fails", Severity.ERROR, EXPLANATION, check, evidence=Evidence.OBSERVED, vagueness=4
)
