"""QNN's op trace, which says why it refuses each node."""

import json
import re
import tempfile
from dataclasses import replace
from pathlib import Path

from onnxlint.model.model import Model
from onnxlint.providers.refusals import Observed
from onnxlint.runtime.runtimes import Runtimes
from onnxlint.runtime.session import run_session
from onnxlint.target import Target

_UNKNOWN_OP = re.compile(r"Operators of type `(\w+)` are not supported")
_ABOUT_THE_NODE = re.compile(r"\w+ node `[^`]*` will not be assigned to QNN EP\.?")
_PLACE_IN_SOURCE = re.compile(r"\S+\.(?:cc|h):\d+ \w+ ")


def traced_session(runtimes: Runtimes, model: Model, target: Target) -> Observed:
    """Releases of the provider that write no trace give no reasons."""
    with tempfile.TemporaryDirectory(prefix="onnxlint-") as folder:
        options = dict(target.options) | {"enable_framework_op_trace": "1", "framework_op_trace_dir": folder}
        traced = replace(target, options=tuple(options.items()))
        session = run_session(runtimes, model, traced, may_fall_back=True)
        reasons = {}
        for file in Path(folder).glob("*.json"):
            for node in json.loads(file.read_bytes()).get("unsupported_nodes", []):
                reasons[node["node_name"]] = _plain(node["reason"])
    return Observed(reasons, session)


def _plain(reason: str) -> str:
    if unknown := _UNKNOWN_OP.search(reason):
        return f"QNN has no {unknown[1]}"
    if reason == "Cannot get shape":
        return "QNN takes only tensors of a static shape"
    words = _PLACE_IN_SOURCE.sub("", _ABOUT_THE_NODE.sub("", reason)).split()
    return f"QNN says: {' '.join(words).rstrip('.')}" if words else "QNN did not take it"
