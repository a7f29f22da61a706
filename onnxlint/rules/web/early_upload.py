from collections.abc import Iterator

from onnxlint.findings import Severity
from onnxlint.providers.web import JSEP, prediction
from onnxlint.rules import Problem, Rule, Subject
from onnxlint.rules.explanation import explain
from onnxlint.rules.web.builds import other_build_advice
from onnxlint.text import quote

EXPLANATION = explain(
    finds="""
    A tensor from the CPU is copied into a GPU buffer that an earlier shader has yet to use.

    The rule follows ONNX Runtime's order of nodes and its reuse of buffers. Those are not exact after every
    optimization, so the finding is a warning: `--probe` settles it.
    """,
    why="""
    The default import of onnxruntime-web submits shaders in batches, and copies at once. Results are then
    wrong, with no error. It takes a node on the CPU that does not wait for the GPU, and two tensors of one
    shape.
    """,
    fix_safety="""
    There is no repair of its own. `fix` often cures it on the way, by moving that node to the GPU.
    """,
)


def check(subject: Subject) -> Iterator[Problem]:
    plan = subject.plan
    for uploaded, overwritten in [] if plan.failures else prediction.upload_clashes(plan):
        on_cpu = uploaded.producer or next(node for node in uploaded.readers if node in plan.refusals)
        yield Problem(
            f"{quote(uploaded.name)} is copied to the GPU too early, which gives wrong values",
            plan.view.original(on_cpu),
            uploaded.name,
            because=f"{plan.view.label(on_cpu)} runs on the CPU, and the copy gets the buffer of "
            f"{quote(overwritten.name)} while a shader that uses it is still waiting",
            advice=other_build_advice(subject),
            cause="upload",
        )


RULE = Rule(
    "WEB010",
    "web-early-upload",
    Severity.WARNING,
    EXPLANATION,
    check,
    for_providers=lambda provider: provider is JSEP,
    vagueness=2,
    effect="wrong",
)
