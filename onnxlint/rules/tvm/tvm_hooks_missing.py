from collections.abc import Iterator

from onnxlint.findings import Evidence, Severity
from onnxlint.providers.tvm.hooks import missing_hooks
from onnxlint.rules import Context, Problem, Rule
from onnxlint.rules.explanation import explain
from onnxlint.source.script import Script
from onnxlint.text import listing, quote

EXPLANATION = explain(
    finds="""
    The target environment does not register the hooks that the TVM provider compiles through.

    With `--ep tvm` or `--ep stvm`, a child process of the target environment (`--python`) imports ONNX
    Runtime, TVM and the provider's Python package, and asks TVM's global function table for the hooks.
    """,
    why="""
    From 1.11 ONNX Runtime imports the provider's package itself and only warns when the import fails, so the
    first sign is a null pointer at session creation.
    """,
    fix_safety="""
    There is no fixer. Use an ONNX Runtime built with TVM, and the TVM package that it was built against.
    """,
)


def check(context: Context) -> Iterator[Problem]:
    hooks, cause = missing_hooks(context.runtimes, context.target)
    if hooks:
        names = listing(map(quote, hooks))
        what = f"hooks {names} are" if len(hooks) > 1 else f"hook {names} is"
        yield Problem(
            f"the TVM {what} not registered, so the provider cannot compile a model",
            because=cause,
            advice="use an ONNX Runtime built with TVM, and the TVM package that it was built against",
        )


def check_script(script: Script, context: Context) -> Iterator[Problem]:
    if context.target.ep in RULE.eps and script.sessions:
        yield from check(context)


RULE = Rule(
    "TVM003",
    "tvm-hooks-missing",
    Severity.ERROR,
    EXPLANATION,
    check,
    check_script,
    evidence=Evidence.OBSERVED,
    eps=("tvm", "stvm"),
)
