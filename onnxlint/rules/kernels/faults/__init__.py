"""The table of valid nodes that a CPU kernel refuses or miscomputes.

Each file that is imported here adds its entries with `table.fault`.
"""

from collections.abc import Iterator, Sequence

from onnxlint.findings import Severity
from onnxlint.fixers import Repair
from onnxlint.model.graph import Node
from onnxlint.ort.versions import highest_opset
from onnxlint.rules import Problem, Subject
from onnxlint.rules.kernels.faults import (  # noqa: F401
    arithmetic,
    attention,
    choices,
    classical,
    convolution,
    corners,
    layout,
    normalization,
    pooling,
    quantized,
    recurrent,
    reductions,
    resizing,
    signals,
)
from onnxlint.rules.kernels.faults.table import FAULTS, Effect, problem_of
from onnxlint.rules.placement import if_on_cpu

REFUSALS: tuple[Effect, ...] = ("load", "run", "crash")


def problems(subject: Subject, *effects: Effect) -> Iterator[Problem]:
    for node in subject.facts.nodes_of(*FAULTS):
        if problem := _first(subject, node, effects):
            yield from if_on_cpu(subject, problem)


def repair_of(subject: Subject, node: Node) -> Repair | None:
    """For a node that its kernel refuses."""
    problem = _first(subject, node, REFUSALS)
    return problem.repair if problem else None


def _first(subject: Subject, node: Node, effects: Sequence[Effect]) -> Problem | None:
    """Of the entries with these effects that hold. A certain one comes before a warning."""
    release = subject.target.release
    faults = [f for f in FAULTS.get(node.op_type, ()) if f.effect in effects and release in f.releases]
    if not faults or node.opset > (highest_opset(release, node.domain) or node.opset):
        return None
    found = [problem for fault in faults if (problem := problem_of(fault, subject.facts, node))]
    return min(found, key=lambda problem: problem.severity is Severity.WARNING, default=None)
