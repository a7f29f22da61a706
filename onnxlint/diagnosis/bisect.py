"""Find the nodes, and the optimizers or else the level, that make a target fail."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import get_args

from onnxlint.diagnosis.experiment import Experiment, Observation
from onnxlint.diagnosis.locate import failing_nodes
from onnxlint.diagnosis.wording import describe_failure, named_node, session_code
from onnxlint.facts import Facts
from onnxlint.model.graph import Node
from onnxlint.ort.optimizers import NAMES
from onnxlint.reports import Diagnosis
from onnxlint.target import OptLevel, Target
from onnxlint.text import listing

_REPEATS = 2
_MOST_NODES_SEARCHED = 500  # where ONNX Runtime has named one of them already
_MOST_FUSED = 12


def diagnose(experiment: Experiment, target: Target, suspects: Sequence[str] = ()) -> Diagnosis | None:
    """None if the target is fine. `suspects` are tried first."""
    seen = experiment.observe(target)
    if seen.ok:
        return None
    found = Diagnosis(target, seen.verdict, str(seen))
    if _repeats(experiment, target):
        found = _with_cure(experiment, found, suspects)
    else:
        found = replace(found, is_repeatable=False)
    return _with_place(experiment, found, seen)


def _repeats(experiment: Experiment, target: Target) -> bool:
    """A failure that comes and goes would be blamed on whatever was disabled when it happened not to show."""
    seen = experiment.observe(target)
    if seen.verdict == "hang":
        return True  # each repeat would take the whole time limit
    count = 1 if seen.verdict == "load" else _REPEATS
    return all(experiment.observe_again(target).verdict == seen.verdict for _ in range(count))


def _with_cure(experiment: Experiment, found: Diagnosis, suspects: Sequence[str]) -> Diagnosis:
    target = found.target
    if not experiment.observe(target.at_level("disable")).ok:
        return found
    levels: tuple[OptLevel, ...] = get_args(OptLevel)
    lower = reversed(levels[: levels.index(target.session.opt_level)])
    level = next(level for level in lower if experiment.observe(target.at_level(level)).ok)

    def cures(names: Sequence[str]) -> bool:
        experiment.runtimes.progress(f"bisecting the optimizers of {target}")
        return experiment.observe(target.without(names)).ok

    names = tuple(suspects) if suspects and cures(suspects) else _fewest(NAMES, cures)
    cured = target.without(names) if names else target.at_level(level)
    if found.verdict != "load" and not all(experiment.observe_again(cured).ok for _ in range(_REPEATS)):
        return replace(found, is_repeatable=False)
    return replace(found, optimizers=names, highest_level=level, code=session_code(names, level))


def _with_place(experiment: Experiment, found: Diagnosis, seen: Observation) -> Diagnosis:
    if seen.verdict == "differs":
        node, summary = _wrong_values(experiment.facts, seen)
    elif seen.session.uses_provider is False:
        node, summary = None, seen.session.message
    else:
        named = named_node(experiment.facts, seen.session.message)
        nodes = _nodes_that_fail(experiment, found, seen, named)
        node = named or (nodes[-1] if nodes else None)
        summary = describe_failure(seen.session, nodes)
    return replace(
        found,
        node=node.name if node else None,
        op_type=node.op_type if node else None,
        tensor=seen.divergence.tensor if seen.divergence else None,
        summary=summary,
    )


def _nodes_that_fail(
    experiment: Experiment, found: Diagnosis, seen: Observation, named: Node | None
) -> list[Node]:
    """An optimizer's error names at most one node of those that it rewrote."""
    is_worth_a_search = found.highest_level and len(experiment.facts.nodes) <= _MOST_NODES_SEARCHED
    if not found.is_repeatable or seen.verdict == "hang" or (named and not is_worth_a_search):
        return [named] if named else []
    feeds = None
    if seen.session.loaded:
        failed = [run.feeds for run in seen.session.failed_runs] or experiment.feeds[
            len(seen.session.feeds) :
        ]
        feeds = failed[0] if failed else None
    nodes = failing_nodes(experiment, found.target, feeds)
    if named and not set(nodes).isdisjoint(named.scope.owners):
        return [named]  # the search does not look into a branch or a body
    return [named, *nodes] if named and named not in nodes else nodes


def _wrong_values(facts: Facts, seen: Observation) -> tuple[Node | None, str]:
    value = facts.graph.values.get(seen.divergence.tensor or "") if seen.divergence else None
    if seen.divergence is None or value is None or value.producer is None:
        return None, "the outputs differ from those with optimizations off"
    fused = [value.producer]
    for node in fused:
        for operand in node.reads():
            maker = operand.producer
            is_gone = operand.name not in seen.divergence.kept and not facts.flow.is_constant(operand)
            if maker and is_gone and maker not in fused and len(fused) < _MOST_FUSED:
                fused.append(maker)
    summary = f"{value.producer} is the first to give wrong values"
    if fused[1:]:
        summary += f", once it is rewritten together with {listing(map(str, fused[1:]), limit=6)}"
    return value.producer, summary


def _fewest(names: Sequence[str], cures: Callable[[Sequence[str]], bool]) -> tuple[str, ...]:
    """The shortest prefix that cures ends in a name that is needed; repeat on what is before it."""
    needed: list[str] = []
    if not cures(names):
        return ()
    while names and not (needed and cures(needed)):
        low, high = 0, len(names)
        while high - low > 1:
            middle = (low + high) // 2
            low, high = (low, middle) if cures([*names[:middle], *needed]) else (middle, high)
        needed.insert(0, names[high - 1])
        names = names[: high - 1]
    return tuple(needed)
