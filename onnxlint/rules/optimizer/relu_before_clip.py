from collections.abc import Iterator

from onnxlint.fixers import block_fusion
from onnxlint.rules import Subject
from onnxlint.rules.explanation import explain
from onnxlint.rules.optimizer.bug import Bug, rule
from onnxlint.rules.optimizer.readers import early_sole_use

EXPLANATION = explain(
    finds="""
    The optimizer merges a Relu into the Clip after it, and gets that wrong.
    """,
    why="""
    It throws if the Clip's lower bound is a double or an integer. It also does not look at which input the
    Relu feeds: where the Relu makes the upper bound, it is dropped and the lower bound is raised to 0.
    """,
    fix_safety="""
    Safe. `fix` puts a node that only copies between the Relu and the Clip. By hand, create the session with
    `disabled_optimizers=["FuseReluClip"]`.
    """,
)

_OPTIMIZERS = ("FuseReluClip",)


def find(subject: Subject) -> Iterator[Bug]:
    facts, flow = subject.facts, subject.facts.flow
    for relu in facts.nodes_of("Relu"):
        use = early_sole_use(subject, relu.output(), "Clip")
        if use is None or (use.node.input(1) and not flow.is_constant(use.node.input(1))):
            continue
        clip, dtype, repair = use.node, facts.types.dtype(relu.output()), block_fusion.barrier(facts, use)
        if clip.input(1) and dtype not in ("float", "float16", "bfloat16", None):
            yield Bug(
                clip, "load", f"merging {relu} into it cannot read a {dtype} bound", repair, _OPTIMIZERS
            )
        elif use.position == 2 and not flow.is_constant(relu.input(0)):
            yield Bug(
                clip,
                "wrong",
                f"{relu} makes its upper bound, and is merged as if it made its data",
                repair,
                _OPTIMIZERS,
            )


RULE = rule("OPT001", "relu-before-clip", EXPLANATION, find)
