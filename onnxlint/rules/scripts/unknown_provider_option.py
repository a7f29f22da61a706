from collections.abc import Iterator

from onnxlint.findings import Severity
from onnxlint.providers.options import KNOWN_OPTIONS, Known
from onnxlint.rules import Context, Problem, Rule
from onnxlint.rules.explanation import explain
from onnxlint.source.script import Script, position_of
from onnxlint.source.values import Entries, Literal, alternatives, strings
from onnxlint.target import PROVIDER_NAMES
from onnxlint.text import did_you_mean, listing, quote

EXPLANATION = explain(
    finds="""
    Python code gives a provider an option name or value that it does not know.

    The names are those of all releases together.
    """,
    why="""
    CUDA, TensorRT, OpenVINO and CoreML refuse to start, upon which the Python binding prints "EP Error" and
    falls back. DirectML, QNN and WebGPU ignore an unknown name, so there only a near miss is reported, as a
    warning.
    """,
    fix_safety="""
    There is no fixer. The finding gives a known name that is near, or the values that the option takes.
    """,
)

_BY_NAME = {PROVIDER_NAMES[ep]: known for ep, known in KNOWN_OPTIONS.items()}


def check_script(script: Script, context: Context) -> Iterator[Problem]:
    for request in script.requests():
        # With several possible providers, it is not known which of them the options are for.
        if request.name not in _BY_NAME or not request.is_sole:
            continue
        for given in alternatives(request.options):
            if isinstance(given, Entries):
                for key, value in given.entries:
                    yield from _problems(request.name, _BY_NAME[request.name], key, list(strings(value)))


def _problems(provider: str, known: Known, key: Literal, values: list[Literal]) -> Iterator[Problem]:
    name = str(key.value)
    if name not in known.values:
        hint = did_you_mean(name, known.values, cutoff=0.6 if known.rejects_others else 0.9)
        if known.rejects_others or hint:
            yield Problem(
                f"{provider} has no option {quote(name)}{hint}",
                because="the provider then does not start"
                if known.rejects_others
                else "the provider ignores it",
                severity=None if known.rejects_others else Severity.WARNING,
                position=position_of(key.at),
            )
    elif allowed := known.values[name]:
        for value in (value for value in values if value.value not in allowed):
            message = (
                f"{name} of {provider} is {listing(allowed, limit=6, last='or')}, not "
                f"{quote(str(value.value))}"
            )
            yield Problem(message, position=position_of(value.at))


RULE = Rule("SRC002", "unknown-provider-option", Severity.ERROR, EXPLANATION, check_script=check_script)
