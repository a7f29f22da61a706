import math
from collections.abc import Iterator

from onnxlint.findings import Severity
from onnxlint.model.dims import InputDim, describe_dims
from onnxlint.rules import Problem, Rule, Subject
from onnxlint.rules.explanation import explain
from onnxlint.rules.shapes.baked_size import baked_dims

EXPLANATION = explain(
    finds="""
    The model fails unless an input dim is a multiple of some number, and nothing declares that.
    """,
    why="""
    A network that halves an image and doubles it again meets its own skip connection one pixel off, and one
    that cuts a sequence into windows has a remainder.
    """,
    fix_safety="""
    There is no fixer. Pad or resize the input to a size that works. If the application already does, ignore
    the rule for this model, or pin the dims.
    """,
)


def check(subject: Subject) -> Iterator[Problem]:
    facts = subject.facts
    baked = baked_dims(facts)
    limits = [limit for limit in facts.limits if limit.kind == "multiple" and baked.isdisjoint(limit.dims)]
    steps: dict[InputDim, int] = {}
    for limit in limits:
        steps |= {dim: math.lcm(steps.get(dim, 1), limit.size) for dim in limit.dims}
    for step in dict.fromkeys(steps.values()):
        dims = [dim for dim, own in steps.items() if own == step]
        first = next(limit for limit in limits if dims[0] in limit.dims)
        node, size = first.demand.node, first.failing
        sizes = dict.fromkeys(first.dims, size)
        left = facts.demands.size(first.demand.left, sizes)
        right = facts.demands.size(first.demand.right, sizes)
        relation = "is no multiple of" if first.demand.relation == "multiple" else "meets"
        message = f"{node} fails at some sizes of {describe_dims(dims)}"
        yield Problem(
            f"{message}; multiples of {step} work" if step else message,
            node,
            because=f"at {size}, for one, a size of {left} {relation} {right} there",
            advice=f"pad or resize the input to a multiple of {step}" if step else None,
        )


RULE = Rule(
    "SHP003", "size-must-divide", Severity.WARNING, EXPLANATION, check, is_universal=True, vagueness=2
)
