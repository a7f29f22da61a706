from collections.abc import Iterator
from itertools import chain

from onnxlint.facts import Facts
from onnxlint.findings import Severity
from onnxlint.fixers import pin_dims
from onnxlint.model.dims import InputDim, describe_dims
from onnxlint.model.graph import Node
from onnxlint.rules import Problem, Rule, Subject
from onnxlint.rules.explanation import explain
from onnxlint.text import plural

EXPLANATION = explain(
    finds="""
    An input has a dynamic dim, and QNN takes only nodes whose shapes are static.
    """,
    why="""
    Every node that sees the dim runs on the CPU, which is mostly the whole model, and nothing fails.
    """,
    fix_safety="""
    `fix` pins the dim to the size that you give with `--dim`, and never picks a size itself. That is safe if
    your sizes are fixed.
    """,
)


def check(subject: Subject) -> Iterator[Problem]:
    facts = subject.facts
    nodes = [node for node in facts.nodes if not node.is_op("Constant")]
    seen = {node: _input_dims(facts, node) for node in nodes}
    dynamic = [node for node in nodes if seen[node]]
    if dims := list(dict.fromkeys(chain.from_iterable(seen.values()))):
        yield Problem(
            f"{len(dynamic)} of {plural(len(nodes), 'node')} silently run on the CPU, as QNN needs "
            "static shapes",
            dynamic[0],
            because=f"{describe_dims(dims)} {'is' if len(dims) == 1 else 'are'} dynamic",
            repair=pin_dims.fewest_pins(subject.facts, list(dims)),
        )


def _input_dims(facts: Facts, node: Node) -> list[InputDim]:
    dims = []
    for value in node.reads():
        dims += [origin for origin in facts.origins.of_value(value) if isinstance(origin, InputDim)]
    return dims


RULE = Rule(
    "QNN003",
    "qnn-dynamic-dim",
    Severity.WARNING,
    EXPLANATION,
    check,
    fixers=(pin_dims.FIXER,),
    eps=("qnn",),
    vagueness=2,
)
