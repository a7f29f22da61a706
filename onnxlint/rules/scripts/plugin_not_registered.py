from collections.abc import Iterator

from onnxlint.findings import Severity
from onnxlint.known_providers import python_providers
from onnxlint.rules import Context, Problem, Rule
from onnxlint.rules.explanation import explain
from onnxlint.source.script import Script, position_of
from onnxlint.source.trace import Import
from onnxlint.source.values import strings
from onnxlint.text import quote

EXPLANATION = explain(
    finds="""
    Python code uses a plugin provider before, or without, registering its library.

    The rule applies to files that import the package of such a provider, or register a library.
    """,
    why="""
    A provider from a package of its own, such as `onnxruntime_qnn`, exists only after
    `register_execution_provider_library`. Before that, `get_ep_devices` does not list it, and a session that
    names it runs on the CPU.
    """,
    fix_safety="""
    There is no fixer. Call `onnxruntime.register_execution_provider_library` first.
    """,
)

_REGISTER = "register_execution_provider_library"


def check_script(script: Script, context: Context) -> Iterator[Problem]:
    registrations = script.calls(_REGISTER)
    imported = {event.module.partition(".")[0] for event in script.events if isinstance(event, Import)}
    plugins = {provider.name for provider in python_providers() if provider.module in imported}
    plugins |= {
        str(name.value) for call in registrations for name in strings(call.argument(0, "registration_name"))
    }
    uses = [(request.call, quote(request.name)) for request in script.requests() if request.name in plugins]
    if plugins or registrations:
        uses += [(call, "get_ep_devices()") for call in script.calls("get_ep_devices")[-1:]]
    for call, what in uses:
        if not all(script.is_sure_to_precede(call, registration) for registration in registrations):
            continue
        if registrations:
            order = "before"
            advice = f"move the call on {script.describe_line(registrations[0].at.lineno)} up"
        elif call.run == 0 and not script.runs_unseen_code_before(call):
            order = "without"
            advice = f"call onnxruntime.{_REGISTER} first"
        else:
            continue  # other code may have registered it
        yield Problem(
            f"{what} is used {order} registering the plugin",
            because="until then ONNX Runtime does not have the provider, and the session runs on the CPU",
            advice=advice,
            position=position_of(call.at),
        )


RULE = Rule("SRC004", "plugin-not-registered", Severity.ERROR, EXPLANATION, check_script=check_script)
