from functools import partial

from onnxlint.findings import Severity
from onnxlint.rules import Rule
from onnxlint.rules.explanation import explain
from onnxlint.rules.web import kernel_faults
from onnxlint.rules.web.builds import is_web_gpu
from onnxlint.rules.web.repairs import FIXERS

EXPLANATION = explain(
    finds="""
    A WebGPU kernel of onnxruntime-web gives wrong values, with no error.

    Nearly all are in the default import: a Slice with a negative step, a Split with a negative axis, a
    DequantizeLinear of uint8 with a zero point, a dilated pool, and a ConvTranspose with uneven pads.
    docs/browser.md has the whole list.
    """,
    why="""
    The run succeeds. Where a shader does not compile, the browser's console has a warning and the result is
    all zeros; the other faults leave no trace.
    """,
    fix_safety="""
    Safe. `fix` builds the node from ops that the provider gets right. There is no repair where the sizes that
    a form needs do not follow from the model's inputs.
    """,
)

RULE = Rule(
    "WEB004",
    "web-kernel-miscomputes",
    Severity.ERROR,
    EXPLANATION,
    partial(kernel_faults.problems, effects=("wrong",)),
    fixers=FIXERS,
    for_providers=is_web_gpu,
    vagueness=2,
)
