"""Models of execution providers: what each takes, by release, and how ONNX Runtime partitions the result."""

from collections.abc import Callable, Container
from dataclasses import dataclass

from onnxlint.errors import SetupError
from onnxlint.facts import Facts
from onnxlint.model.graph import Node
from onnxlint.ort.kernels import Binding
from onnxlint.providers import kernel_based
from onnxlint.providers.coreml import advice as coreml_advice
from onnxlint.providers.coreml import options as coreml_options
from onnxlint.providers.coreml import planner as coreml
from onnxlint.providers.observed import observed_plan
from onnxlint.providers.plan import Plan, Refusal, count_waves
from onnxlint.runtime.runtimes import Runtimes
from onnxlint.runtime.session import why_unavailable
from onnxlint.target import PROVIDER_TITLES, Target


@dataclass(frozen=True)
class Provider:
    plan: Callable[[Runtimes, Facts, Target], Plan]
    count_partitions: Callable[[Plan, Container[Node]], int]
    """How many there would be if it took these nodes too."""
    refusal: Callable[[Facts, Node, Target], Refusal | None]
    """Its answer about one node of a graph that is already optimized."""
    caveats: Callable[[Target], list[str]]
    """What the user should know about how well this target is modelled."""
    alternative: Callable[[Plan], str | None] = lambda plan: None
    """Another setting of its options, or another release, that would do better."""
    accepts_types: Callable[[Node, Binding, Target], bool] | None = None
    """For a provider with a table of kernels: whether one would match the node with these types."""
    best_opset: Callable[[Plan], int] | None = None
    """For such a provider, the opset at which it has the most of the model's kernels."""


_KERNEL_BASED = Provider(
    kernel_based.plan,
    count_waves,
    kernel_based.refusal,
    kernel_based.caveats,
    accepts_types=kernel_based.accepts_types,
    best_opset=kernel_based.best_opset,
)
MODELLED = {
    "coreml": Provider(
        coreml.plan, coreml.count_partitions, coreml.refusal, coreml_options.caveats, coreml_advice.way_out
    ),
    "cuda": _KERNEL_BASED,
    "dml": _KERNEL_BASED,
}


def best_plan(runtimes: Runtimes, written: Facts, target: Target) -> Plan:
    """The real provider's where it is available, and else the prediction."""
    predicted = MODELLED[target.ep].plan(runtimes, written, target) if target.ep in MODELLED else None
    reason = why_unavailable(runtimes, target)
    if reason is None:
        return observed_plan(runtimes, written, target, predicted)
    if predicted is None:
        title = PROVIDER_TITLES[target.ep]
        raise SetupError(
            f"onnxlint cannot predict what {title} takes, and cannot ask it: {reason}; name an "
            "environment that has it with --python"
        )
    return predicted
