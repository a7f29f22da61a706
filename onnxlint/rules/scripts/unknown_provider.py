import difflib
from collections.abc import Iterator
from contextlib import suppress

from onnxlint.errors import UsageError
from onnxlint.findings import Severity
from onnxlint.known_providers import find_provider, python_providers
from onnxlint.providers.others import GUESSED_NAMES, REMOVED, SUFFIX
from onnxlint.rules import Context, Problem, Rule
from onnxlint.rules.explanation import explain
from onnxlint.source.script import Script, position_of
from onnxlint.text import quote

EXPLANATION = explain(
    finds="""
    Python code names a provider that is misspelled, or that the release has removed.

    A name that is near no known one may be a vendor's plugin, and is left alone. So is a removed one in code
    that consults `get_available_providers()`.
    """,
    why="""
    ONNX Runtime only logs a warning for an unknown name, and runs the model on the CPU. Names are case
    sensitive: `TensorRTExecutionProvider` is not `TensorrtExecutionProvider`.
    """,
    fix_safety="""
    There is no fixer. The finding gives the name that was probably meant, or the successor of a removed
    provider where there is one.
    """,
)

_WHY = "an unknown provider name only logs a warning, and the nodes go to the CPU"


def check_script(script: Script, context: Context) -> Iterator[Problem]:
    registers = bool(script.calls("register_execution_provider_library"))
    known = {provider.name for provider in python_providers()}
    for request in script.requests():
        name, position = request.name, position_of(request.at.at)
        if removal := REMOVED.get(name):
            if context.target.release.minor >= removal.minor and not script.asks_what_is_available():
                yield Problem(
                    f"{quote(name)} was removed in ONNX Runtime 1.{removal.minor}",
                    because=_WHY,
                    advice=f"use {quote(removal.successor)}" if removal.successor else None,
                    position=position,
                )
        elif name not in known and not registers and (meant := _meant(name)):
            yield Problem(
                f"there is no provider {quote(name)}; did you mean {quote(meant)}?",
                because=_WHY,
                position=position,
            )


def _meant(name: str) -> str | None:
    word = name.lower().strip()
    stem = word.removesuffix(SUFFIX.lower())
    with suppress(UsageError):
        return find_provider(GUESSED_NAMES.get(stem, stem)).name
    # The common ending would make every name near every other.
    choices = {provider.key: provider.name for provider in python_providers()}
    if stem == word:
        choices |= {key + SUFFIX.lower(): spelled for key, spelled in choices.items()}
    near = difflib.get_close_matches(stem, choices, n=1, cutoff=0.75)
    return choices[near[0]] if near else None


RULE = Rule("SRC001", "unknown-provider", Severity.ERROR, EXPLANATION, check_script=check_script)
