from collections.abc import Iterator

from onnxlint.findings import Severity
from onnxlint.rules import Context, Problem, Rule
from onnxlint.rules.explanation import explain
from onnxlint.source.script import Script, position_of
from onnxlint.source.values import Entries, Items
from onnxlint.text import plural

EXPLANATION = explain(
    finds="""
    Python code passes `provider_options` that do not pair up with `providers`.
    """,
    why="""
    It must be a list with one dict for each provider, the CPU included. Otherwise ONNX Runtime raises a
    ValueError, which its own fall-back turns into a session on the CPU.
    """,
    fix_safety="""
    There is no fixer. Give one dict for each provider, and `{}` where there is nothing to set.
    """,
)


def check_script(script: Script, context: Context) -> Iterator[Problem]:
    for call, providers, options in script.sessions:
        advice = "give one dict for each provider, and {} where there is nothing to set"
        if not isinstance(providers, Items) or not providers.items:
            continue
        if isinstance(options, Entries) and options.entries:
            yield Problem(
                "provider_options is a dict, not a list of dicts",
                advice=advice,
                position=position_of(call.at),
            )
        elif (
            isinstance(options, Items)
            and options.is_exact
            and providers.is_exact
            and len(options.items) not in (0, len(providers.items))
        ):
            message = (
                f"provider_options has {plural(len(options.items), 'dict')} for "
                f"{plural(len(providers.items), 'provider')}"
            )
            yield Problem(message, advice=advice, position=position_of(call.at))


RULE = Rule("SRC003", "provider-options-length", Severity.ERROR, EXPLANATION, check_script=check_script)
