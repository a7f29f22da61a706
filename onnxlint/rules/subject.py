"""What a rule gets to look at. Everything costly is worked out when a rule first asks for it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from onnxlint.diagnosis.bisect import diagnose
from onnxlint.diagnosis.budget import why_not_run
from onnxlint.diagnosis.experiment import Experiment
from onnxlint.facts import Facts
from onnxlint.model.graph import Node
from onnxlint.placement.search import State
from onnxlint.precision.trial import HalfTrial, computes_in_half, try_in_half
from onnxlint.providers.plan import Budget, FailureKind, Plan
from onnxlint.providers.support import support_of
from onnxlint.reports import Diagnosis
from onnxlint.runtime.availability import why_unavailable
from onnxlint.runtime.runtimes import Runtimes
from onnxlint.runtime.session import Feeds, SessionResult
from onnxlint.target import Target
from onnxlint.verify.half_runs import NotRun


@dataclass(frozen=True, eq=False)
class Context:
    target: Target
    runtimes: Runtimes


@dataclass(frozen=True, eq=False)
class Subject(Context):
    """A model on one target."""

    facts: Facts
    probe: bool = False
    """Whether to run the model whatever its size, and on the provider itself."""
    feeds: Feeds | None = None
    """The user's own inputs: the first of `samples`."""
    budget: Budget = Budget()  # noqa: RUF009  # it is frozen
    has_session: bool = False
    """Whether a real session backs the rules. Without `probe` it is on the CPU."""
    experiments: dict[Target, Experiment] = field(default_factory=dict)
    """Shared by the targets of one model, since providers of one release have the same control."""
    after_fix: Callable[[bool], State | None] = lambda unsafe: None
    """What `fix` will make of the model, with or without `--unsafe-fixes`. It makes several plans."""
    samples: Sequence[Feeds] | None = None

    @cached_property
    def plan(self) -> Plan:
        """Only for a provider that is predicted."""
        return support_of(self.target).plan(self.runtimes, self.facts, self.target)

    def adopt(self, plan: Plan) -> None:
        """Take the plan of an equal model, to save making it again."""
        vars(self)["plan"] = plan.about(self.facts)

    @property
    def plan_if_made(self) -> Plan | None:
        return vars(self).get("plan")

    def is_on_cpu(self, node: Node) -> bool | None:
        """Whether the CPU provider gets this node of the user's graph; None where that is not known."""
        if self.target.provider.is_cpu:
            return True
        return node not in self._taken if self.target.provider.is_predicted else None

    @cached_property
    def _taken(self) -> set[Node | None]:
        return {self.plan.view.original(node) for node in self.plan.partition_of}

    @cached_property
    def probed_target(self) -> Target:
        """With `probe`, the target itself if its provider is available. Else the CPU of the same release."""
        if self.target.is_cpu or (
            self.probe and not why_unavailable(self.runtimes, self.target, self.facts.model)
        ):
            return self.target
        return self.target.on_cpu()

    @cached_property
    def session(self) -> SessionResult | None:
        """How a real session fared: that behind the rules, or one that failed while the plan was made."""
        if not self.has_session:
            failures = self.plan.failures if self.target.provider.is_predicted else []
            is_cpu_failure = any(failure.kind is FailureKind.CPU_FAILURE for failure in failures)
            return self.plan.view.cpu_failure if is_cpu_failure else None
        return self.experiment.observe(self.probed_target).session

    @cached_property
    def experiment(self) -> Experiment:
        on_cpu = self.target.on_cpu()
        if on_cpu not in self.experiments:
            self.experiments[on_cpu] = self._new_experiment(on_cpu)
        return self.experiments[on_cpu]

    @property
    def bench(self) -> Experiment:
        """The name that plugins for onnxlint 0.1.0 know `experiment` by."""
        return self.experiment

    def _new_experiment(self, on_cpu: Target) -> Experiment:
        if not self.probe:
            # Loading comes first, since estimates and inputs count on a graph that is sound.
            loading = Experiment(
                self.runtimes, self.facts, [on_cpu], self.feeds, why_not_run="it does not load"
            )
            if loading.observe(on_cpu).ok:
                loading.why_not_run = why_not_run(self.facts, self.feeds)
            if loading.why_not_run:
                return loading
        return Experiment(self.runtimes, self.facts, [on_cpu], self.feeds)

    @cached_property
    def diagnosis(self) -> Diagnosis | None:
        """The cause of what went wrong in the session behind the rules."""
        return diagnose(self.experiment, self.probed_target) if self.has_session else None

    @cached_property
    def half_trial(self) -> HalfTrial | str | None:
        """The model in the target's float16, or why that was not run. None where there is nothing to run."""
        if not (self.has_session and computes_in_half(self.facts, self.target)):
            return None
        if not self.experiment.observe(self.target.on_cpu()).session.loaded:
            return None
        if not self.probe and self.samples is None and (reason := why_not_run(self.facts, None)):
            return reason
        plan = self.plan if self.target.provider.is_predicted else None
        try:
            return try_in_half(self.runtimes, self.facts, self.target, plan, self.samples)
        except NotRun as error:
            return f"on the CPU, {error}"
