"""The script that goes with a reduced model into a bug report."""

from onnxlint.runtime.child.jobs import LEVELS
from onnxlint.target import Target
from onnxlint.text import printable

_HEAD = """\
# Seen with ONNX Runtime {release}: {failure}
import os
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
import onnxruntime as ort

here = Path(__file__).parent


def session(level, providers={providers!r}):
    options = ort.SessionOptions()
    options.graph_optimization_level = level
{libraries}    return ort.InferenceSession(str(here / {model!r}), options, providers=providers{disabled})


print("ONNX Runtime", ort.__version__)
failing = session(ort.GraphOptimizationLevel.{level})
"""
_RUN = """\
with np.load(here / {inputs!r}) as arrays:
    feeds = {{name: arrays[f"arr_{{number}}"] for number, name in enumerate({names!r})}}
outputs = failing.run(None, feeds)
"""
_COMPARE = """\
control = session(ort.GraphOptimizationLevel.ORT_DISABLE_ALL, ["CPUExecutionProvider"])
for got, wanted in zip(outputs, control.run(None, feeds)):
    np.testing.assert_allclose(got, wanted, rtol={tolerance!r}, atol={tolerance!r})
"""


def script(
    target: Target, failure: str, model: str, inputs: str | None, names: list[str], tolerance: float | None
) -> str:
    """`tolerance` is for a failure that is a difference in values."""
    session = target.session
    provider = (target.provider_name, dict(target.options)) if target.options else target.provider_name
    disabled = list(session.disabled_optimizers)
    text = _HEAD.format(
        release=target.release,
        failure=printable(failure)[:300],
        providers=[provider],
        libraries="".join(
            f"    options.register_custom_ops_library({path.name!r})\n"
            for path in session.custom_op_libraries
        ),
        model=model,
        disabled=f", disabled_optimizers={disabled!r}" if disabled else "",
        level=LEVELS[session.opt_level],
    )
    text += _RUN.format(inputs=inputs, names=names) if inputs else ""
    return text + (_COMPARE.format(tolerance=tolerance) if tolerance else "")
