from collections.abc import Iterator

from onnxlint.findings import Severity
from onnxlint.rules import Context, Problem, Rule
from onnxlint.rules.explanation import explain
from onnxlint.source.script import Script, position_of
from onnxlint.source.trace import ANY_MODULE, Event, Import

EXPLANATION = explain(
    finds="""
    Python code asks for `StvmExecutionProvider` before, or without, the import that registers its hooks.

    The file is read, never run. Import aliases, provider lists in variables and calls of the file's own
    functions are followed.
    """,
    why="""
    The provider calls back into Python through TVM's global function table. Only
    `import onnxruntime.providers.stvm` fills that table, and without it session creation fails with "compile
    != nullptr was false". The provider existed in source builds between ONNX Runtime 1.10 and 1.11.
    """,
    fix_safety="""
    There is no fixer. Put `import onnxruntime.providers.stvm` before the session is created.
    """,
)

_MODULE = "onnxruntime.providers.stvm"


def check_script(script: Script, context: Context) -> Iterator[Problem]:
    for request in script.requests():
        if request.name != "StvmExecutionProvider" or any(map(_registers, script.before(request.call))):
            continue
        late = next(
            (event for event in script.events if isinstance(event, Import) and _registers(event)), None
        )
        advice = f"add `import {_MODULE}` before this"
        if late:
            advice = f"move the import on {script.describe_line(late.line)} up"
        yield Problem(
            f"'StvmExecutionProvider' is used {'before' if late else 'without'} importing '{_MODULE}'",
            because="without its TVM hooks, session creation fails: compile != nullptr was false",
            advice=advice,
            position=position_of(request.call.at),
        )


def _registers(event: Event) -> bool:
    """A module whose name is computed might be the one."""
    return isinstance(event, Import) and (
        f"{event.module}.".startswith(f"{_MODULE}.") or event.module == ANY_MODULE
    )


RULE = Rule("TVM001", "stvm-hooks-not-imported", Severity.ERROR, EXPLANATION, check_script=check_script)
