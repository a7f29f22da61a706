"""Find the optimizers, or else the level, that make a target fail."""

from collections.abc import Callable, Sequence
from typing import get_args

from onnxlint.diagnosis.bench import Bench
from onnxlint.diagnosis.optimizers import NAMES
from onnxlint.diagnosis.wording import named_node, session_code
from onnxlint.reports import Diagnosis
from onnxlint.target import OptLevel, Target


def diagnose(bench: Bench, target: Target, suspects: Sequence[str] = ()) -> Diagnosis | None:
    """None if the target is fine. `suspects` are tried first."""
    seen = bench.observe(target)
    if seen.ok:
        return None
    levels: tuple[OptLevel, ...] = get_args(OptLevel)
    lower = reversed(levels[: levels.index(target.session.opt_level)])
    works = bench.observe(target.at_level("disable")).ok
    level = next(level for level in lower if bench.observe(target.at_level(level)).ok) if works else None

    def cures(names: Sequence[str]) -> bool:
        bench.runtimes.progress(f"bisecting the optimizers of {target}")
        return bench.observe(target.without(names)).ok

    names = () if not works else tuple(suspects) if suspects and cures(suspects) else _fewest(NAMES, cures)
    tensor = seen.divergence.tensor if seen.divergence else None
    value = bench.facts.graph.values.get(tensor or "")
    node = value.producer if value else named_node(bench.facts, seen.session.message)
    return Diagnosis(
        target,
        seen.verdict,
        str(seen),
        node=node.name if node else None,
        op_type=node.op_type if node else None,
        tensor=tensor,
        optimizers=names,
        highest_level=level,
        code=session_code(names, level),
    )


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
