from collections.abc import Iterator

from onnxlint.findings import Severity
from onnxlint.rules import Context, Problem, Rule
from onnxlint.rules.explanation import explain
from onnxlint.source.script import Script, position_of

EXPLANATION = explain(
    finds="""
    `TvmExecutionProvider` is asked for on a release that no longer has it.

    The rule reads Python source, and also applies to `--ep tvm`. Code that consults
    `get_available_providers()` is left alone.
    """,
    why="""
    ONNX Runtime 1.21 removed the provider. An unknown provider name only logs a warning, so the session runs
    on the CPU and nothing fails.
    """,
    fix_safety="""
    There is no fixer. Use another provider, or stay on a source build of 1.20.
    """,
)

_REMOVED_IN = 21


def check(context: Context, position: tuple[int, int] | None = None) -> Iterator[Problem]:
    if context.target.release.minor >= _REMOVED_IN:
        yield Problem(
            f"'TvmExecutionProvider' was removed in ONNX Runtime 1.{_REMOVED_IN}",
            because="an unknown provider name only logs a warning, and the nodes go to the CPU",
            advice=f"use another provider, or stay on a source build of 1.{_REMOVED_IN - 1}",
            position=position,
        )


def check_script(script: Script, context: Context) -> Iterator[Problem]:
    for request in script.requests():
        if request.name == "TvmExecutionProvider" and not script.asks_what_is_available():
            yield from check(context, position_of(request.call.at))


RULE = Rule("TVM002", "tvm-provider-removed", Severity.ERROR, EXPLANATION, check, check_script, eps=("tvm",))
