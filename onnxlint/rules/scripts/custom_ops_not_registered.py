from collections.abc import Iterator

from onnxlint.findings import Severity
from onnxlint.rules import Context, Problem, Rule
from onnxlint.rules.explanation import explain
from onnxlint.source.script import Script, position_of
from onnxlint.source.values import Call, alternatives

EXPLANATION = explain(
    finds="""
    Python code registers a custom op library that its session never gets.
    """,
    why="""
    A session copies its options when it is created. A library that is registered afterwards, or on options
    that the session is not given, has no effect, and a model with those ops does not load.
    """,
    fix_safety="""
    There is no fixer. Register the library before the session is created, and pass those options as
    `sess_options`.
    """,
)

_BECAUSE = "a model with those ops fails to load: they are not registered"


def check_script(script: Script, context: Context) -> Iterator[Problem]:
    sessions = [call for call, _, _ in script.sessions if call.receiver is None]
    for registration in script.calls("register_custom_ops_library"):
        options = registration.receiver
        if options is None or options.name != "onnxruntime.SessionOptions" or options.has_escaped:
            continue
        users = [
            session for session in sessions if options in alternatives(session.argument(1, "sess_options"))
        ]
        if users and all(script.is_sure_to_precede(user, registration) for user in users):
            advice = f"move the call on {script.describe_line(registration.at.lineno)} up"
            yield Problem(
                "the session is created before its custom op library is registered",
                because=_BECAUSE,
                advice=advice,
                position=position_of(users[0].at),
            )
        elif (
            not users
            and sessions
            and all(session.run == registration.run and _has_no_options(session) for session in sessions)
        ):
            message = (
                f"the session is not given the options on which "
                f"{script.describe_line(registration.at.lineno)} registers custom ops"
            )
            yield Problem(
                message,
                because=_BECAUSE,
                advice="pass them as sess_options",
                position=position_of(sessions[-1].at),
            )


def _has_no_options(session: Call) -> bool:
    return (
        len(session.arguments) < 2
        and "sess_options" not in session.keywords
        and not session.has_unseen_arguments
    )


RULE = Rule("SRC005", "custom-ops-not-registered", Severity.ERROR, EXPLANATION, check_script=check_script)
