"""Sizes that are the same in every run do not fit together.

Two operands do not broadcast, a Reshape has the wrong number of elements, weights are for another
number of channels, an axis is out of range. ONNX Runtime refuses to load the model or fails every run.
With `--dim` and `--shape`, the rule says whether the model runs at those sizes.
"""

import re
from collections.abc import Iterator

from onnxlint.facts import Facts
from onnxlint.facts.misfits import misfits
from onnxlint.findings import Severity
from onnxlint.model.graph import Node
from onnxlint.rules import Problem, Rule, Subject
from onnxlint.text import listing

_LENIENT_IN_ORT = ("STFT", "DFT", "GroupNormalization", "MeanVarianceNormalization")
_OBJECTION = re.compile(r"\[(?:Shape|Type)InferenceError\] (.*)", re.DOTALL)


def check(subject: Subject) -> Iterator[Problem]:
    facts = subject.facts
    faults = {c.node: c.message for c in facts.shapes.conflicts if not c.is_conditional}
    faults |= {
        node: fault for node, fault in misfits(facts, subject.target.release) if not _may_not_run(node)
    }
    for node, error in facts.types.errors.items():
        objection = _OBJECTION.match(error)
        if objection and "pads must not contain negative" in error and subject.target.release.minor < 28:
            continue
        if objection and not node.is_op(*_LENIENT_IN_ORT) and not _is_about_types(objection[1]):
            shapes = listing(facts.shapes.describe(value) for value in node.inputs if value)
            faults.setdefault(
                node, f"{' '.join(objection[1].split())[:200].rstrip('.')}; its inputs are {shapes}"
            )
    spoiled = _after(facts, set(faults))
    for node, fault in faults.items():
        if node not in spoiled:
            yield Problem(
                f"{node} cannot work on the shapes that it gets",
                node,
                because=fault,
                cause=(node.op_type, fault),
            )


def _is_about_types(objection: str) -> bool:
    return bool(
        re.search(
            r"typestr|unsupported type|[Ee]lem(ent)?.type|expected to have .*type|Data of "
            r"TensorProto|Data size",
            objection,
        )
    )


def _may_not_run(node: Node) -> bool:
    return any(owner.subgraphs for owner in node.scope.owners)


def _after(facts: Facts, faulty: set[Node]) -> set[Node]:
    """What goes wrong after a fault may only follow from it."""
    spoiled: set[Node] = set()
    for node in facts.nodes if faulty else ():
        if any(value.producer in faulty or value.producer in spoiled for value in node.reads()):
            spoiled.add(node)
    return spoiled


RULE = Rule("SHP001", "shape-conflict", Severity.ERROR, __doc__, check, vagueness=2)
