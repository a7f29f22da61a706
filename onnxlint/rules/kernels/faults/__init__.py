"""The table of valid nodes that a CPU kernel refuses or miscomputes.

Each file of this folder adds entries with `table.fault`; none needs to be named anywhere.
"""

import importlib
import pkgutil
from collections.abc import Iterator

from onnxlint.findings import Severity
from onnxlint.rules import Problem, Subject
from onnxlint.rules.kernels.faults.table import FAULTS, Effect, Fault, problem_of
from onnxlint.rules.placement import if_on_cpu

for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_module.name}")


def problems(subject: Subject, *effects: Effect) -> Iterator[Problem]:
    """For each node, the first entry with one of these effects that holds; a certain one comes first."""
    facts, release = subject.facts, subject.target.release
    for op_type, entries in FAULTS.items():
        faults: list[Fault] = [f for f in entries if f.effect in effects and release in f.releases]
        for node in facts.nodes_of(op_type) if faults else ():
            found = [problem for fault in faults if (problem := problem_of(fault, facts, node))]
            if found:
                certain = [problem for problem in found if problem.severity is not Severity.WARNING]
                yield from if_on_cpu(subject, (certain or found)[0])
