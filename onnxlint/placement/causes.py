"""Rank what keeps nodes off a provider by the partitions that it costs."""

from collections.abc import Iterator
from dataclasses import dataclass

from onnxlint.errors import UsageError
from onnxlint.facts import Facts
from onnxlint.facts.cost import usual_size
from onnxlint.fixers.pin_dims import pin
from onnxlint.model.dims import InputDim, Pins, input_dims
from onnxlint.model.graph import Node
from onnxlint.providers import MODELLED
from onnxlint.providers.plan import BY_DESIGN, Plan, count_waves
from onnxlint.reports import Cause
from onnxlint.runtime.runtimes import Runtimes
from onnxlint.target import PROVIDER_TITLES
from onnxlint.text import listing, plural, quote

_MOST_SINGLE_DIMS = 4  # each what-if has ONNX Runtime optimize the model once more
_MOST_COUNTED = 20
_SAME_FOR_EVERY_OP = ("in_subgraph", "trivial_partition", "input_rank_known", "float16_behind_guard")


@dataclass(frozen=True)
class WhatIf:
    """What pinning some dims really does to the plan."""

    sizes: dict[InputDim, int]
    freed: list[Node]
    """Nodes that were on the CPU, and are now on the provider or folded away."""
    before: Plan
    partitions: int

    def __str__(self) -> str:
        names, is_one = listing(quote(dim.name) for dim in self.sizes), len(self.sizes) == 1
        nodes = f"{plural(len(self.freed), 'node')} off {PROVIDER_TITLES[self.before.target.ep]}"
        subject = (
            f"dim {names} keeps {nodes}; pinning it" if is_one else f"dims {names} keep {nodes}; pinning them"
        )
        return f"{subject} {_gives(self.partitions, len(self.before.partitions))}"


def ranked_causes(runtimes: Runtimes, plan: Plan) -> list[Cause]:
    trials = what_ifs(runtimes, plan) if plan.target.ep == "coreml" else []
    causes = [
        Cause(
            str(t), tuple(map(plan.view.name, t.freed)), t.partitions, {d.name: n for d, n in t.sizes.items()}
        )
        for t in trials
    ]
    causes += _by_condition(plan, {node for trial in trials for node in trial.freed})
    return sorted(causes, key=lambda cause: (cause.partitions_without, -len(cause.nodes)))


def what_ifs(runtimes: Runtimes, plan: Plan, *, singly: bool = True) -> list[WhatIf]:
    """All dims pinned together and, with `singly`, each one alone; only those that free a node."""
    written = plan.view.written
    dims = input_dims(written.model.proto.graph)
    if not dims or not any(_sees_dynamic(plan, node) for node in plan.refusals):
        return []
    sizes = written.demands.fitting({dim: usual_size(written, dim) for dim in dims})
    together = _what_if(runtimes, plan, sizes)
    if together and not together.freed:
        return []
    alone = [
        _what_if(runtimes, plan, {dim: sizes[dim]}) for dim in dims[:_MOST_SINGLE_DIMS] if singly and dims[1:]
    ]
    found = [trial for trial in alone if trial and trial.freed]
    if together and not any((t.freed, t.partitions) == (together.freed, together.partitions) for t in found):
        found.insert(0, together)
    return found


def _sees_dynamic(plan: Plan, node: Node) -> bool:
    shapes = [plan.view.facts.types.shape(value) for value in node.reads()]
    return any(shape is None or None in shape for shape in shapes)


def _what_if(runtimes: Runtimes, plan: Plan, sizes: dict[InputDim, int]) -> WhatIf | None:
    try:
        pinned = pin(plan.view.written.model, Pins({dim.name: size for dim, size in sizes.items()}))
    except UsageError:
        return None
    after = MODELLED[plan.target.ep].plan(runtimes, Facts(pinned), plan.target)
    if after.view.approximate and not plan.view.approximate:
        return None
    still = {(node.op_type, after.view.name(node)) for node in after.refusals}
    freed = [node for node in plan.refusals if (node.op_type, plan.view.name(node)) not in still]
    return WhatIf(sizes, freed, plan, len(after.partitions))


def _by_condition(plan: Plan, explained: set[Node]) -> Iterator[Cause]:
    groups: dict[tuple[str, str], list[Node]] = {}
    for node, refusal in plan.refusals.items():
        if node not in explained and refusal is not BY_DESIGN:
            is_general = refusal.condition in _SAME_FOR_EVERY_OP
            groups.setdefault(("" if is_general else node.op_type, refusal.condition), []).append(node)
    for (op_type, _), nodes in sorted(groups.items(), key=lambda group: -len(group[1]))[:_MOST_COUNTED]:
        after = (MODELLED[plan.target.ep].count_partitions if plan.target.ep in MODELLED else count_waves)(
            plan, set(nodes)
        )
        first, reason = plan.view.label(nodes[0]), plan.refusals[nodes[0]].reason
        who = (
            first if len(nodes) == 1 else f"{plural(len(nodes), f'{op_type} node'.strip())}, such as {first}"
        )
        outcome = f"taking {'it' if len(nodes) == 1 else 'them'} {_gives(after, len(plan.partitions))}"
        yield Cause(f"{who}: {reason}; {outcome}", tuple(map(plan.view.name, nodes)), after)


def _gives(after: int, before: int) -> str:
    partitions = plural(after, "partition")
    return f"still gives {partitions}" if after == before else f"gives {partitions}, not {before}"
