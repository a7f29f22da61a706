"""The CPU kernel of an op exists, and rejects these attributes, ranks or types.

Examples: Conv with both SAME padding and dilation, a pool whose padding is not smaller than its
kernel, a linear Resize that scales the channels, a recurrent op with `layout=1` or doubles. The session
fails to load or fails every run.
"""

from collections.abc import Iterator

from onnxlint.findings import Severity
from onnxlint.fixers import cast_around, explicit_attributes, rewrite_for_kernel
from onnxlint.rules import Problem, Rule, Subject
from onnxlint.rules.kernels import faults


def check(subject: Subject) -> Iterator[Problem]:
    return faults.problems(subject, "load", "run", "crash")


RULE = Rule(
    "KRN004",
    "kernel-limit",
    Severity.ERROR,
    __doc__,
    check,
    fixers=(rewrite_for_kernel.FIXER, explicit_attributes.FIXER, cast_around.FIXER),
    vagueness=1,
)
