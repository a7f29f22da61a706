"""What WEB003 and WEB004 share: the faults of the kernels, as problems of the user's nodes."""

from collections.abc import Container, Iterator
from dataclasses import replace
from functools import cache, partial

from onnxlint.findings import Severity
from onnxlint.fixers import Repair, convert_opset
from onnxlint.model.graph import Node
from onnxlint.providers.web import JSEP, prediction
from onnxlint.providers.web.faults.table import Fault
from onnxlint.rules import Effect, Problem, Subject
from onnxlint.rules.web.builds import other_build_advice
from onnxlint.rules.web.repairs import repair_of

_WORDS: dict[Effect, str] = {
    "load": "keeps the model from loading",
    "run": "fails every run",
    "wrong": "gives wrong values",
}


def problems(subject: Subject, effects: Container[Effect]) -> Iterator[Problem]:
    plan, advice = subject.plan, cache(partial(other_build_advice, subject))
    for seen, fault in () if plan.failures else prediction.faults(plan):
        effect = _effect(subject, fault)
        if effect not in effects:
            continue
        node = plan.view.original(seen)
        label = plan.view.label(seen)
        if node and node.op_type != seen.op_type:
            label = f"the {seen.op_type} that stands for {node}"
        words = _WORDS[effect].replace(" every run", "") if fault.condition else _WORDS[effect]
        repair = _repair(subject, node, seen, fault) if node else None
        yield Problem(
            ", ".join(filter(None, [f"{label} {words} on WebGPU", fault.condition])),
            node,
            because=fault.because,
            advice=advice(),
            repair=repair and replace(repair, is_miscomputed=effect == "wrong"),
            severity=Severity.WARNING if fault.condition else None,
            cause=(seen.op_type, fault.name),
            effect=effect,
        )


def _effect(subject: Subject, fault: Fault) -> Effect:
    if fault.effect == "shader":
        return "wrong" if subject.target.provider is JSEP else "run"
    return fault.effect


def _repair(subject: Subject, node: Node, seen: Node, fault: Fault) -> Repair | None:
    if node.op_type != seen.op_type:
        return convert_opset.as_runtime_inlines(subject.facts, node)
    return repair_of(subject.facts, node, fault.name, subject.target.release)
