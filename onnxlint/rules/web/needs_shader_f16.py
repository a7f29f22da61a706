from collections.abc import Iterator

from onnxlint.findings import Severity
from onnxlint.providers.web.prediction import half_nodes_on_gpu
from onnxlint.rules import Problem, Rule, Subject
from onnxlint.rules.explanation import explain
from onnxlint.rules.web.builds import is_web_gpu

EXPLANATION = explain(
    finds="""
    The model has float16 tensors on the GPU, so it needs the WebGPU feature `shader-f16`.
    """,
    why="""
    The feature is optional, and many adapters lack it, software ones among them. The provider takes the nodes
    all the same, and their shaders do not compile.
    """,
    fix_safety="""
    There is no repair.
    """,
)


def check(subject: Subject) -> Iterator[Problem]:
    plan = subject.plan
    for node in half_nodes_on_gpu(plan):
        yield Problem(
            f"{plan.view.label(node)} runs only on adapters with shader-f16",
            plan.view.original(node),
            because="it reads or makes float16",
            advice="test adapter.features.has('shader-f16') in the page, and load a float32 model otherwise",
            cause="float16",
        )


RULE = Rule("WEB009", "web-needs-shader-f16", Severity.INFO, EXPLANATION, check, for_providers=is_web_gpu)
