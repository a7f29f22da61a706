"""What the rules about faults of OpenVINO, QNN and WebGPU share.

Each fault was seen on the real provider, in the version that its `Package` names.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Literal, NamedTuple

from onnxlint.facts import Facts
from onnxlint.findings import Severity
from onnxlint.fixers import Repair, explicit_attributes, rewrite_for_provider
from onnxlint.fixers.forms import Form
from onnxlint.known_providers import provider_of
from onnxlint.model.graph import Node
from onnxlint.rules import Problem, Rule, Subject

_EFFECTS = {
    "load": "keeps the model from loading",
    "run": "fails every run",
    "crash": "crashes",
    "wrong": "gives wrong values",
}


class Fault(NamedTuple):
    node: Node
    effect: Literal["load", "run", "crash", "wrong"]
    because: str
    repair: Form | Repair | None = None
    condition: str = ""
    """For a fault that shows only on some devices or values: which."""
    leaves_provider: bool = False
    """Whether its repair takes the node off the provider, so that none may be left there."""


def rule(
    code: str, name: str, explanation: str | None, ep: str, find: Callable[[Facts], Iterator[Fault]]
) -> Rule:
    def check(subject: Subject) -> Iterator[Problem]:
        facts = subject.facts
        for fault in find(facts):
            node = fault.node
            if node.scope in facts.shapes.dead or all(map(facts.flow.is_constant, node.reads())):
                continue  # folded on the CPU before the provider is asked
            message = f"{node} {_EFFECTS[fault.effect]} on {provider_of(ep).title}"
            yield Problem(
                f"{message}, {fault.condition}" if fault.condition else message,
                node,
                because=fault.because,
                repair=_repair(facts, fault),
                severity=Severity.WARNING if fault.condition else None,
                cause=(node.op_type, fault.because),
                effect=None if fault.effect == "crash" else fault.effect,
            )

    fixers = (rewrite_for_provider.FIXER, explicit_attributes.FIXER)
    return Rule(code, name, Severity.ERROR, explanation, check, fixers=fixers, eps=(ep,), vagueness=2)


def _repair(facts: Facts, fault: Fault) -> Repair | None:
    repair = fault.repair
    if isinstance(repair, Form):
        repair = rewrite_for_provider.rewritten(facts, fault.node, repair)
    if repair is None:
        return None
    return replace(repair, is_miscomputed=fault.effect == "wrong", leaves_provider=fault.leaves_provider)


def spatial_rank(facts: Facts, node: Node) -> int:
    return len(facts.shapes.of(node.input(1)) or facts.shapes.of(node.input(0)) or (0, 0)) - 2


def is_float(facts: Facts, node: Node) -> bool:
    return facts.types.dtype(node.input(0)) in ("float", "float16")


def empty_inputs(facts: Facts, node: Node) -> list[int]:
    """The positions of computed inputs that never hold an element."""
    return [
        at
        for at, v in enumerate(node.inputs)
        if 0 in (facts.shapes.of(v) or ()) and not facts.flow.is_constant(v)
    ]
