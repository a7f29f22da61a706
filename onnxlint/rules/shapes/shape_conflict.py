from collections.abc import Iterator

from onnxlint.facts import Facts
from onnxlint.facts.objections import objections
from onnxlint.findings import Severity
from onnxlint.model.graph import Node
from onnxlint.rules import Problem, Rule, Subject
from onnxlint.rules.explanation import explain

EXPLANATION = explain(
    finds="""
    Sizes that are the same in every run do not fit together.

    Two operands do not broadcast, a Reshape has the wrong number of elements, shape inference objects to a
    node. What one kernel demands is in KRN005. With `--dim` and `--shape`, the rule says whether the model
    runs at those sizes.
    """,
    why="""
    ONNX Runtime refuses to load the model or fails every run.
    """,
    fix_safety="""
    There is no fixer. Correct the sizes that the finding names, in the model or in `--dim` and `--shape`.
    """,
)

_NEED_LENGTH = ("STFT", "Pad", "SequenceAt")


def check(subject: Subject) -> Iterator[Problem]:
    facts = subject.facts
    faults = {c.node: c.message for c in facts.shapes.conflicts if not c.is_conditional}
    for node, objection in objections(facts, subject.target.release):
        faults.setdefault(node, objection)
    for node, fault in _too_short(facts):
        faults.setdefault(node, fault)
    downstream = _downstream(facts, set(faults))
    for node, fault in faults.items():
        if node not in downstream:
            yield Problem(
                f"{node} cannot work on the shapes that it gets",
                node,
                because=fault,
                cause=(node.op_type, fault),
            )


def _too_short(facts: Facts) -> Iterator[tuple[Node, str]]:
    if not facts.nodes_of(*_NEED_LENGTH):
        return
    for demand in facts.demands.unmet:
        for each in demand.at_each_node():
            node = each.node
            # Releases differ on how far a Pad may reflect.
            if node.is_op(*_NEED_LENGTH) and node.attribute("mode") != "reflect":
                have, needed = demand.sides_at({})
                yield node, f"it needs {needed} elements along axis {demand.axis}, and gets {have}"


def _downstream(facts: Facts, faulty: set[Node]) -> set[Node]:
    """What goes wrong after a fault may only follow from it."""
    found: set[Node] = set()
    if not faulty:
        return found
    for node in facts.nodes:
        if any(value.producer in faulty or value.producer in found for value in node.reads()):
            found.add(node)
    return found


RULE = Rule("SHP001", "shape-conflict", Severity.ERROR, EXPLANATION, check, vagueness=2)
