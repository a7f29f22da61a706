from collections.abc import Iterator

from onnxlint.findings import PARTITIONS, Extent, Severity
from onnxlint.fixers import pin_dims
from onnxlint.placement.causes import what_ifs
from onnxlint.rules import Problem, Rule, Subject
from onnxlint.rules.coreml.wording import dims_that_refuse
from onnxlint.rules.explanation import explain

EXPLANATION = explain(
    finds="""
    A dynamic input dim keeps nodes off CoreML.

    The figures come from a what-if: the dims are pinned as `fix` would pin them, at sizes that fit the graph,
    and the plan is made again. `onnxlint partitions` also tries each dim alone.
    """,
    why="""
    The provider takes Reshape, Slice, Split, Resize and others only on static shapes, and the shape
    arithmetic around them stays on the CPU too. Each break costs a copy between the CPU and CoreML.
    """,
    fix_safety="""
    `fix` pins the dims to the sizes that you give with `--dim`, and never picks a size itself. That is safe
    if your sizes are fixed.
    """,
)


def check(subject: Subject) -> Iterator[Problem]:
    plan = subject.plan
    for trial in what_ifs(subject.runtimes, plan, singly=False):
        first = next((node for node in trial.freed if dims_that_refuse(plan, node)), trial.freed[0])
        yield Problem(
            str(trial),
            plan.view.original(first),
            because=f"for one, {plan.view.label(first)}: {plan.refusals[first].reason}",
            repair=pin_dims.fewest_pins(subject.facts, list(trial.sizes)),
            extent=Extent(PARTITIONS, len(plan.partitions)),
        )


RULE = Rule(
    "CML005",
    "dynamic-dim-splits-graph",
    Severity.INFO,
    EXPLANATION,
    check,
    fixers=(pin_dims.FIXER,),
    eps=("coreml",),
)
