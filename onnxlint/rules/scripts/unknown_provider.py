import difflib
from collections.abc import Iterator

from onnxlint.errors import UsageError
from onnxlint.findings import Severity
from onnxlint.rules import Context, Problem, Rule
from onnxlint.rules.explanation import explain
from onnxlint.source.script import Script, position_of
from onnxlint.target import PROVIDER_NAMES, provider_key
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

_SUFFIX = "ExecutionProvider"
_KNOWN = set(PROVIDER_NAMES.values())
# The first minor release without it, and what took its place. TVM has rules of its own.
_REMOVED = {
    "Nuphar": (13, None),
    "MKLDNN": (1, "Dnnl"),
    "NGRAPH": (5, "OpenVINO"),
    "ROCM": (23, "MIGraphX"),
    "ArmNN": (25, None),
}
_WHY = "an unknown provider name only logs a warning, and the nodes go to the CPU"


def check_script(script: Script, context: Context) -> Iterator[Problem]:
    registers = bool(script.calls("register_execution_provider_library"))
    for request in script.requests():
        name, position = request.name, position_of(request.at.at)
        gone, successor = _REMOVED.get(name.removesuffix(_SUFFIX), (None, None))
        if gone and name.endswith(_SUFFIX):
            if context.target.release.minor >= gone and not script.asks_what_is_available():
                advice = f"use {quote(successor + _SUFFIX)}" if successor else None
                yield Problem(
                    f"{quote(name)} was removed in ONNX Runtime 1.{gone}",
                    because=_WHY,
                    advice=advice,
                    position=position,
                )
        elif name not in _KNOWN and not registers and (meant := _meant(name)):
            yield Problem(
                f"there is no provider {quote(name)}; did you mean {quote(meant)}?",
                because=_WHY,
                position=position,
            )


def _meant(name: str) -> str | None:
    stem = name.lower().strip().removesuffix(_SUFFIX.lower())
    try:
        return PROVIDER_NAMES[provider_key("cuda" if stem == "gpu" else stem)]
    except UsageError:
        # The common ending would make every name near every other.
        endings = ("",) if stem != name.lower().strip() else ("", _SUFFIX.lower())
        choices = {key + ending: name for key, name in PROVIDER_NAMES.items() for ending in endings}
        return next(
            (choices[near] for near in difflib.get_close_matches(stem, choices, n=1, cutoff=0.75)), None
        )


RULE = Rule("SRC001", "unknown-provider", Severity.ERROR, EXPLANATION, check_script=check_script)
