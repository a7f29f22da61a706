"""What a rule gets to look at. Everything costly is worked out when a rule first asks for it."""

from dataclasses import dataclass
from functools import cached_property

from onnxlint.diagnosis.bench import Bench
from onnxlint.diagnosis.bisect import diagnose
from onnxlint.facts import Facts
from onnxlint.model.graph import Node
from onnxlint.providers import MODELLED
from onnxlint.providers.plan import Plan
from onnxlint.reports import Diagnosis
from onnxlint.runtime.runtimes import Runtimes
from onnxlint.runtime.session import Feeds, SessionResult, why_unavailable
from onnxlint.target import Target


@dataclass(frozen=True)
class Budget:
    max_partitions: int | None = None
    min_compute_share: float | None = None


@dataclass(frozen=True, eq=False)
class Context:
    target: Target
    runtimes: Runtimes


@dataclass(frozen=True, eq=False)
class Subject(Context):
    """A model on one target."""

    facts: Facts
    probe: bool = False
    """Whether real sessions may be created and run."""
    feeds: Feeds | None = None
    """The user's own inputs."""
    budget: Budget = Budget()

    @cached_property
    def plan(self) -> Plan:
        """Only for a provider that is modelled."""
        return MODELLED[self.target.ep].plan(self.runtimes, self.facts, self.target)

    def adopt(self, plan: Plan) -> None:
        """Take the plan of an equal model, to save making it again."""
        vars(self)["plan"] = plan.about(self.facts)

    @property
    def plan_if_made(self) -> Plan | None:
        return vars(self).get("plan")

    def is_on_cpu(self, node: Node) -> bool | None:
        """Whether the CPU provider gets this node of the user's graph; None where that is not known."""
        if self.target.ep == "cpu":
            return True
        return node not in self._taken if self.target.ep in MODELLED else None

    @cached_property
    def _taken(self) -> set[Node | None]:
        return {self.plan.view.original(node) for node in self.plan.partition_of}

    @cached_property
    def probed_target(self) -> Target:
        """The target itself where its provider is available, else the CPU of the same release."""
        return self.target.on_cpu() if why_unavailable(self.runtimes, self.target) else self.target

    @cached_property
    def session(self) -> SessionResult | None:
        """How a real session fared: that of `probe`, or one that failed while the plan was made."""
        if not self.probe:
            is_cpu_failure = self.target.ep in MODELLED and any(
                f.kind == "cpu_failure" for f in self.plan.failures
            )
            return self.plan.view.cpu_failure if is_cpu_failure else None
        return self.bench.observe(self.probed_target).session

    @cached_property
    def bench(self) -> Bench:
        return Bench(self.runtimes, self.facts, [self.target], self.feeds)

    @cached_property
    def diagnosis(self) -> Diagnosis | None:
        """With `probe`, the cause of what went wrong in a real session."""
        return diagnose(self.bench, self.probed_target) if self.probe else None
