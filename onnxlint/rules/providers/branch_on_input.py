import json
import math
from collections.abc import Iterator

from onnxlint.facts import Facts
from onnxlint.facts.dependence import upstream
from onnxlint.findings import Severity
from onnxlint.fixers import Repair, pin_dims
from onnxlint.model.graph import Node, Value
from onnxlint.providers.plan import Plan
from onnxlint.reports import CLEAR_SHARE
from onnxlint.rules import Problem, Rule, Subject
from onnxlint.rules.explanation import explain
from onnxlint.text import quote

EXPLANATION = explain(
    finds="""
    An If that one input switches keeps its branches off the provider, as `use_cache_branch` does in a merged
    decoder.
    """,
    why="""
    The provider takes no node inside a branch, so the work there runs on the CPU.
    """,
    fix_safety="""
    `fix` makes the input a constant with the value that you give with `--value`, removes it, and keeps only
    that branch. That is safe if you always feed that value. Make one model for each value that you use.
    """,
)


def check(subject: Subject) -> Iterator[Problem]:
    plan, facts = subject.plan, subject.facts
    shares: dict[Value, float] = {}
    first: dict[Value, Node] = {}
    for seen in plan.view.facts.graph.nodes:
        node = plan.view.original(seen) if seen.is_op("If") else None
        if node and node.is_op("If") and (switch := _switch(facts, node)):
            shares[switch] = shares.get(switch, 0) + _share_on_cpu(plan, seen)
            first.setdefault(switch, node)
    for switch, share in shares.items():
        if share > CLEAR_SHARE:
            value = _example(facts, switch)
            yield Problem(
                f"{first[switch]} keeps {share:.0%} of the compute off {subject.target.provider.title}",
                first[switch],
                because=f"the input {quote(switch.name)} chooses its branch at run time",
                advice="give another value for the other branch, and make one model for each",
                repair=Repair(
                    pin_dims.FIXER,
                    f"fix {quote(switch.name)} at {value}, and keep only that branch",
                    None,
                    flags=("--value", f"{switch.name}={value}"),
                ),
            )


def _switch(facts: Facts, node: Node) -> Value | None:
    """The input that the condition follows from, if that is a single number."""
    sources = [value for value in upstream(node.reads()[:1]) if value in facts.dependence.fed]
    if len(sources) != 1 or node.input(0) not in facts.dependence.on_values:
        return None
    shape = facts.shapes.static(sources[0])
    return sources[0] if shape is not None and math.prod(shape) == 1 else None


def _share_on_cpu(plan: Plan, node: Node) -> float:
    inside = (inner for branch in node.subgraphs.values() for inner in branch.walk())
    return plan.share_of(inner for inner in inside if inner in plan.refusals)


def _example(facts: Facts, switch: Value) -> str:
    """For a number, the one that the graph compares it with."""
    if facts.types.dtype(switch) == "bool":
        return "true"
    for node, position in facts.flow.uses(switch):
        other = facts.flow.constant(node.input(1 - position)) if node.is_op("Equal") else None
        if other is not None and other.size == 1 and other.dtype.kind in "iuf":
            return json.dumps(other.item())
    return "N"


RULE = Rule(
    "EP011",
    "branch-on-input",
    Severity.INFO,
    EXPLANATION,
    check,
    fixers=(pin_dims.FIXER,),
    for_providers=lambda provider: provider.is_predicted and not provider.has_kernel_table,
)
