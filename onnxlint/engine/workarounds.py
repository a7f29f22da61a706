"""The part of `fix` that needs no rule: ask real sessions, and work around what they show."""

from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass, field, replace

from onnxlint.config.settings import Settings
from onnxlint.diagnosis.bench import Bench
from onnxlint.engine.lint import Found
from onnxlint.errors import ModelError, SetupError
from onnxlint.facts import Facts
from onnxlint.findings import Safety
from onnxlint.fixers import Fixer, Repair
from onnxlint.model.functions import merge_calls, separate_calls, shared_calls
from onnxlint.model.model import Model
from onnxlint.reports import Change, Trial
from onnxlint.rules import Problem, Rule
from onnxlint.rules.sessions import results_differ, session_fails
from onnxlint.runtime.runtimes import Runtimes
from onnxlint.runtime.session import Feeds, why_unavailable
from onnxlint.target import Target
from onnxlint.verify.claims import Claim
from onnxlint.verify.repairs import Faults
from onnxlint.workarounds.edits import Edit
from onnxlint.workarounds.faults import Fault, find_fault
from onnxlint.workarounds.search import Search, Workaround

RULES = (session_fails.RULE, results_differ.RULE)
_MOST_ROUNDS = 8  # one fault may hide the next


@dataclass
class Examined:
    model: Model
    applied: list[tuple[Rule, Edit]] = field(default_factory=list)
    faults: Faults = field(default_factory=Faults)
    """What verification must know of those that were worked around."""
    unrepaired: list[Found] = field(default_factory=list)
    trials: list[Trial] = field(default_factory=list)
    """How the sessions of the last model ended."""

    @property
    def changes(self) -> list[Change]:
        """One for the repeats of each pattern."""
        repeats: dict[tuple[str, Fixer, Safety, Hashable], list[Repair]] = {}
        for rule, edit in self.applied:
            repeats.setdefault((rule.code, edit.repair.fixer, edit.repair.safety, edit.pattern), []).append(
                edit.repair
            )
        return [
            Change(first.fixer.name, first.summary, first.safety, code, 1 + len(others))
            for (code, *_), (first, *others) in repeats.items()
        ]

    @property
    def claims(self) -> list[Claim]:
        return [edit.repair.claim() for _, edit in self.applied]


def ends_of(targets: Sequence[Target]) -> list[Target]:
    """For each provider, the oldest and the newest release."""
    by_provider: dict[object, list[Target]] = {}
    for target in sorted(targets, key=lambda target: target.release):
        by_provider.setdefault((target.ep, target.options), []).append(target)
    return list(dict.fromkeys(end for own in by_provider.values() for end in (own[0], own[-1])))


class Examination:
    def __init__(
        self,
        runtimes: Runtimes,
        settings: Settings,
        feeds: Feeds | None,
        *,
        unsafe: bool,
        left_out: Collection[str],
    ) -> None:
        self._runtimes, self._settings, self._feeds = runtimes, settings, feeds
        self._unsafe, self._left_out = unsafe, left_out

    def run(self, facts: Facts, targets: Sequence[Target], earlier: Faults) -> Examined:
        """`earlier` are the faults that were worked around before."""
        result = Examined(facts.model, faults=earlier)
        for target in dict.fromkeys(t for asked in targets for t in (asked.on_cpu(), asked)):
            if reason := why_unavailable(self._runtimes, target):
                result.trials.append(Trial(target, "not run", reason))
                continue
            try:
                facts = self._examine(facts, target, result)
            except (SetupError, ModelError) as error:
                result.trials.append(Trial(target, "not run", str(error)))
        if result.applied:
            result.model = facts.model.copy()
            merge_calls(result.model)
        return result

    def _examine(self, facts: Facts, target: Target, result: Examined) -> Facts:
        """Returns the facts of the model once it works there; else those given."""
        current, applied, faults = facts, [], result.faults
        for rounds_left in reversed(range(_MOST_ROUNDS)):
            bench = Bench(self._runtimes, current, [target], self._feeds)
            fault = find_fault(bench, target)
            if fault is None or _rule_for(fault) not in self._settings.rules:
                result.trials += [] if fault else [_trial(bench, target)]
                break
            if shared_calls(current.nodes):
                current = Facts(_separated(current.model))
                continue
            search = Search(fault, self._left_out)
            if self._settings.ignores(_rule_for(fault), [node.name for node in search.suspects[:1]]):
                break
            found = search.workaround() if rounds_left else None
            if found is None or not (found.is_safe or self._unsafe):
                self._give_up(fault, search, found, result)
                return facts
            applied += [(_rule_for(fault), edit) for edit in found.edits]
            faults, current = _with(faults, fault, found), Facts(found.model)
        result.applied += applied
        result.faults = faults
        return current if applied else facts

    def _give_up(self, fault: Fault, search: Search, unsafe: Workaround | None, result: Examined) -> None:
        session = fault.seen.session
        is_certain = fault.kind != "kernel" or not session.loaded or fault.bench.has_real_inputs
        if fault.is_doubtful:
            result.trials.append(_trial(fault.bench, fault.target))
        elif is_certain and self._is_met(fault, search):
            problem = _problem(fault, search)
            problem = replace(problem, repair=unsafe.edits[0].repair) if unsafe else problem
            result.unrepaired.append(Found(_rule_for(fault), problem, fault.target))
        else:
            detail = f"it loads, and refuses the made-up inputs ({fault.seen.session.message})"
            result.trials.append(Trial(fault.target, "not run", f"{detail}; give real ones with --inputs"))

    def _is_met(self, fault: Fault, search: Search) -> bool:
        """Whether a target meets the fault, where the CPU may only stand in for another provider."""
        if fault.target in self._settings.targets:
            return True
        if search.diagnosis:
            return search.diagnosis.highest_level == "disable"
        session = fault.seen.session
        return not session.loaded and "implementation" not in session.message


def _separated(model: Model) -> Model:
    copy = model.copy()
    separate_calls(copy)
    return copy


def _rule_for(fault: Fault) -> Rule:
    return results_differ.RULE if fault.seen.verdict == "differs" else session_fails.RULE


def _trial(bench: Bench, target: Target) -> Trial:
    seen = bench.observe(target)
    if not seen.session.outputs:
        return Trial(target, "passed", "loads; it was not run")
    if bench.control is None or target == bench.control.target:
        return Trial(target, "passed", "runs")
    return Trial(target, "passed", "outputs match those with optimizations off")


def _with(faults: Faults, fault: Fault, found: Workaround) -> Faults:
    feeds = [*fault.bench.feeds, *faults.feeds] if fault.is_doubtful else faults.feeds or fault.bench.feeds
    witnesses = [found.witness.target] if found.witness else []
    if found.is_like_control:
        if fault.bench.observe(fault.target.at_level("disable")).ok:
            return replace(faults, feeds=feeds, in_optimizer=True)
        witnesses = [None]  # two Casts in a row are merged with optimizations off too
    return replace(faults, feeds=feeds, in_kernel=True, witnesses=[*faults.witnesses, *witnesses])


def _problem(fault: Fault, search: Search) -> Problem:
    node, diagnosis = next(iter(search.suspects), None), search.diagnosis
    message = str(fault.seen)
    if fault.kind == "values":
        message = (
            f"{node} gives other values than the standard and other releases do: {fault.seen.difference}"
        )
    other = fault.witnesses.working_release()
    advice = [diagnosis.code] if diagnosis and diagnosis.code else []
    if other and not diagnosis:
        advice.append(f"it works on ONNX Runtime {other.release}")
    because = diagnosis.cause if diagnosis else "it happens with optimizations off too"
    return Problem(message, node, because=because, advice="; ".join(advice) or None)
