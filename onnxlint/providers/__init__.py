"""Models of execution providers: what each takes, by release, and how ONNX Runtime partitions the result."""

from collections.abc import Callable, Container, Mapping
from dataclasses import dataclass

from onnxlint.facts import Facts
from onnxlint.model.graph import Node
from onnxlint.providers.coreml import options as coreml_options
from onnxlint.providers.coreml import planner as coreml
from onnxlint.providers.plan import Plan
from onnxlint.runtime.runtimes import Runtimes
from onnxlint.target import Target


@dataclass(frozen=True)
class Provider:
    options: Mapping[str, tuple[str, ...] | None]
    """Each option with its values; None where any value goes."""
    plan: Callable[[Runtimes, Facts, Target], Plan]
    count_partitions: Callable[[Plan, Container[Node]], int]
    """How many there would be if it took these nodes too."""
    caveats: Callable[[Target], list[str]]
    """What the user should know about how well this target is modelled."""


MODELLED = {
    "coreml": Provider(coreml_options.OPTIONS, coreml.plan, coreml.count_partitions, coreml_options.caveats)
}
