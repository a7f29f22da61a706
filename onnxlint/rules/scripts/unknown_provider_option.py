from collections.abc import Iterator

from onnxlint.findings import Severity
from onnxlint.known_providers import python_providers
from onnxlint.providers.interface import Provider
from onnxlint.rules import Context, Problem, Rule
from onnxlint.rules.explanation import explain
from onnxlint.source.script import Script, position_of
from onnxlint.source.values import Entries, Literal, alternatives, strings
from onnxlint.target import Target
from onnxlint.text import did_you_mean, listing, quote

EXPLANATION = explain(
    finds="""
    Python code gives a provider an option name or value that it does not know.

    An option that the target release does not read is a warning, as in EP010.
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


def check_script(script: Script, context: Context) -> Iterator[Problem]:
    with_options = {provider.name: provider for provider in python_providers() if provider.options}
    for request in script.requests():
        # With several possible providers, it is not known which of them the options are for.
        if request.name not in with_options or not request.is_sole:
            continue
        for given in alternatives(request.options):
            if isinstance(given, Entries):
                for key, value in given.entries:
                    yield from _problems(with_options[request.name], key, list(strings(value)))
                yield from _unread(with_options[request.name], given, context.target)


def _problems(provider: Provider, key: Literal, values: list[Literal]) -> Iterator[Problem]:
    name, position = str(key.value), position_of(key.at)
    option = provider.options.get(name)
    if option is None:
        hint = did_you_mean(name, provider.options, cutoff=0.6 if provider.rejects_unknown_options else 0.9)
        message = f"{provider.name} has no option {quote(name)}{hint}"
        if provider.rejects_unknown_options:
            yield Problem(message, because="the provider then does not start", position=position)
        elif hint:
            because = "the provider ignores it"
            yield Problem(message, because=because, severity=Severity.WARNING, position=position)
        return
    for value in values:
        if option.values and value.value not in option.values:
            allowed = listing(option.values, limit=6, last="or")
            message = f"{name} of {provider.name} is {allowed}, not {quote(str(value.value))}"
            yield Problem(message, position=position_of(value.at))


def _unread(provider: Provider, given: Entries, target: Target) -> Iterator[Problem]:
    """Of the options whose value is one known string."""
    options, keys = [], {}
    for key, value in given.entries:
        values = list(strings(value))
        if len(values) == 1 and key.value in provider.options:
            options.append((str(key.value), str(values[0].value)))
            keys[str(key.value)] = key
    for unread in provider.unread_options(Target(provider.key, target.release, tuple(options))):
        yield Problem(
            unread.message,
            because=unread.because,
            advice=unread.advice,
            severity=Severity.WARNING,
            position=position_of(keys[unread.option].at),
        )


RULE = Rule("SRC002", "unknown-provider-option", Severity.ERROR, EXPLANATION, check_script=check_script)
