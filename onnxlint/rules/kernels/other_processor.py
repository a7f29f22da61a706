from collections.abc import Iterator

from onnxlint.facts.kernels import platform_nodes
from onnxlint.findings import Severity
from onnxlint.rules import Problem, Rule, Subject
from onnxlint.rules.explanation import explain
from onnxlint.rules.placement import if_on_cpu
from onnxlint.text import listing

EXPLANATION = explain(
    finds="""
    The model was saved with ops that ONNX Runtime has only on other platforms than the target's.
    """,
    why="""
    At the optimization level `all`, ONNX Runtime rewrites convolutions and pools for the processor that it
    runs on: into NCHWc ops on x86-64, and into NHWC ops on Arm. A model that is saved from such a session,
    with `optimized_model_filepath`, does not load on the other kind of processor.
    """,
    fix_safety="""
    There is no fixer, since the weights are stored in the processor's own order. Ship the model from before
    that session, or save it at the level `extended`.
    """,
)

_NCHWC = "com.microsoft.nchwc"


def check(subject: Subject) -> Iterator[Problem]:
    target = subject.target
    for node, platforms in platform_nodes(subject.facts, target.release):
        if target.platform in platforms:
            continue
        layout = "NCHWc" if node.domain == _NCHWC else "NHWC"
        problem = Problem(
            f"{node} is an {layout} op that {target.platform} does not have, so the model does not load",
            node,
            because=f"it comes from saving an optimized model on {listing(platforms, last='or')}",
            advice="ship the model from before that, or save it at the optimization level 'extended'",
            cause=layout,
        )
        if node.domain == _NCHWC:
            yield problem  # its schema is missing too, so no provider is asked
        else:
            yield from if_on_cpu(subject, problem)


RULE = Rule("KRN008", "saved-for-other-processor", Severity.ERROR, EXPLANATION, check, effect="load")
