"""Ask the parser of TensorRT-RTX which nodes it takes. It is proprietary, so it is never installed."""

import re
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

from onnxlint.errors import SetupError
from onnxlint.model.model import Model
from onnxlint.model.save import save_in_scratch
from onnxlint.providers.refusals import Observed
from onnxlint.providers.tensorrt import parser
from onnxlint.runtime.runtimes import Runtimes
from onnxlint.target import Target

_QUOTED = re.compile(r'&& "(.*)"', re.DOTALL)


def _in_users_environment(target: Target) -> Target:
    return replace(target, python=target.python or Path(sys.executable))


def is_there(runtimes: Runtimes, target: Target) -> bool:
    answer = runtimes.call(_in_users_environment(target), parser.is_installed)
    return answer.status == "ok" and answer.results[0]["value"]


def parsed(runtimes: Runtimes, model: Model, target: Target) -> Observed:
    with tempfile.TemporaryDirectory(prefix="onnxlint-") as scratch:
        path = Path(scratch, "model.onnx")
        save_in_scratch(model, path)
        answer = runtimes.call(_in_users_environment(target), parser.ask_parser, path=str(path))
    if answer.status != "ok":
        raise SetupError(f"TensorRT-RTX does not answer: {answer.detail}")
    said = answer.results[0]["value"]
    taken, errors = set(said["taken"]), {at: (code, text) for at, code, text in said["errors"][::-1]}
    reasons = {}
    for number, node in enumerate(model.proto.graph.node):
        if number in errors:
            reasons[node.name] = _plain(node.op_type, *errors[number])
        elif number not in taken:
            # An error without a node, such as an input of a type that it lacks.
            reasons[node.name] = _plain(node.op_type, *errors.get(-1, ("", "")))
    return Observed(reasons, source=f"TensorRT-RTX {said['version']}")


def _plain(op_type: str, code: str, text: str) -> str:
    """The parser's text is mostly a failed assertion."""
    if "Plugin not found" in text or (code == "UNSUPPORTED_NODE" and text == "false"):
        return f"TensorRT-RTX has no {op_type}"
    if quoted := _QUOTED.search(text):
        text = quoted[1]
    return (
        f"TensorRT-RTX says: {' '.join(text.split()).rstrip('.')}" if text else "TensorRT-RTX did not take it"
    )
