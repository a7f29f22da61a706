from functools import partial

from onnxlint.findings import Severity
from onnxlint.rules import Rule
from onnxlint.rules.explanation import explain
from onnxlint.rules.web import kernel_faults
from onnxlint.rules.web.builds import is_web_gpu
from onnxlint.rules.web.repairs import FIXERS

EXPLANATION = explain(
    finds="""
    A WebGPU provider of onnxruntime-web takes a node whose kernel then throws.

    Both builds fail on a GridSample over 3 dims, the indices of a MaxPool, a Resize with antialias, and a
    mask in MultiHeadAttention. The default import also fails on a Conv without `kernel_shape`, pools over 3
    dims or with `ceil_mode`, a MatMul with a vector, and inputs with no elements.
    `onnxruntime-web/webgpu` fails on a Pow that broadcasts its last dim. docs/browser.md has the whole list.
    """,
    why="""
    The provider chooses its nodes by op and type alone, so the node does not fall back to the CPU. The
    session is mostly created, and nothing shows until the first run.
    """,
    fix_safety="""
    Safe, except where a float16 attention is taken apart. `fix` writes out the missing attribute, or builds
    the node from ops that the provider does handle. There is no repair where the sizes that a form needs do
    not follow from the model's inputs.
    """,
)

RULE = Rule(
    "WEB003",
    "web-kernel-fails",
    Severity.ERROR,
    EXPLANATION,
    partial(kernel_faults.problems, effects=("load", "run")),
    fixers=FIXERS,
    for_providers=is_web_gpu,
    vagueness=2,
)
