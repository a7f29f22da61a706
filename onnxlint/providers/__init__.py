"""Models of execution providers: what each takes, by release, and how ONNX Runtime partitions the result."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from onnxlint.facts import Facts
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
    caveats: Callable[[Target], list[str]]
    """What the user should know about how well this target is modelled."""


MODELLED = {"coreml": Provider(coreml_options.OPTIONS, coreml.plan, coreml_options.caveats)}
