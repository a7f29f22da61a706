"""Rank what keeps nodes off a provider by the partitions that it costs."""

from collections.abc import Hashable
from dataclasses import dataclass

from onnxlint.errors import UsageError
from onnxlint.facts import Facts
from onnxlint.facts.caches import may_have_cache
from onnxlint.facts.cost import usual_size
from onnxlint.fixers.pin_dims import pin
from onnxlint.model.dims import InputDim, Pins, input_dims
from onnxlint.model.graph import Node
from onnxlint.providers.plan import Plan, count_waves
from onnxlint.providers.refusals import RefusalKind
from onnxlint.providers.support import support_of
from onnxlint.reports import Cause
from onnxlint.runtime.runtimes import Runtimes
from onnxlint.text import listing, plural, quote

_MOST_SINGLE_DIMS = 4  # each what-if has ONNX Runtime optimize the model once more
_MOST_COUNTED = 20
_NOTABLE_SHARE = 0.01
_ON_PURPOSE = RefusalKind.BY_DESIGN | RefusalKind.KEPT_ON_CPU
_SAME_FOR_EVERY_OP = (
    RefusalKind.IN_SUBGRAPH
    | RefusalKind.SMALL_PARTITION
    | RefusalKind.UNKNOWN_RANK
    | RefusalKind.FAULTY_RELEASE
)


@dataclass(frozen=True)
class WhatIf:
    """What pinning some dims really does to the plan."""

    sizes: dict[InputDim, int]
    freed: list[Node]
    """Nodes that were on the CPU, and are now on the provider or folded away."""
    before: Plan
    partitions: int

    @property
    def gains(self) -> bool:
        is_fewer = self.partitions < len(self.before.partitions)
        return is_fewer or self.before.share_of(self.freed) >= _NOTABLE_SHARE

    def __str__(self) -> str:
        names, is_one = listing(quote(dim.name) for dim in self.sizes), len(self.sizes) == 1
        nodes = f"{plural(len(self.freed), 'node')} off {self.before.target.provider.title}"
        subject = (
            f"dim {names} keeps {nodes}; pinning it" if is_one else f"dims {names} keep {nodes}; pinning them"
        )
        return f"{subject} {_gives(self.partitions, len(self.before.partitions))}"


def ranked_causes(runtimes: Runtimes, plan: Plan) -> list[Cause]:
    provider = plan.target.provider
    trials = what_ifs(runtimes, plan) if provider.is_predicted and not provider.has_kernel_table else []
    causes = []
    is_gained = any(trial.gains for trial in trials)
    for trial in trials:
        if is_gained and not trial.gains:
            continue  # it counts only in the set that gains
        sizes = {dim.name: size for dim, size in trial.sizes.items()}
        causes.append(Cause(str(trial), tuple(map(plan.view.name, trial.freed)), trial.partitions, sizes))
    telling, idle = _by_condition(plan, {node for trial in trials for node in trial.freed})
    return sorted(causes + telling, key=lambda cause: (cause.partitions_without, -len(cause.nodes))) + idle


def what_ifs(runtimes: Runtimes, plan: Plan, *, singly: bool = True) -> list[WhatIf]:
    """All dims pinned together and, with `singly`, each one alone; only those that free a node."""
    written = plan.view.written
    dims = input_dims(written.model.proto.graph)
    if not dims or not any(_sees_dynamic(plan, node) for node in plan.own_refusals):
        return []
    sizes = written.demands.fitting({dim: usual_size(written, dim) for dim in dims})
    if may_have_cache(written):  # a mask must span it
        free = {dim: sizes[dim] for dim in written.relations.fewest(dims, sizes)}
        sizes |= {dim: size for dim, (size, _) in written.relations.derived(free).items()}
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
    after = support_of(plan.target).plan(runtimes, Facts(pinned), plan.target)
    if after.view.approximate and not plan.view.approximate:
        return None
    still = {(node.op_type, after.view.name(node)) for node in after.refusals}
    freed = []
    for node, refusal in plan.own_refusals.items():
        if refusal.kind is not RefusalKind.IN_SUBGRAPH and (node.op_type, plan.view.name(node)) not in still:
            freed.append(node)
    return WhatIf(sizes, freed, plan, len(after.partitions))


@dataclass(frozen=True, eq=False)
class _Group:
    """Nodes that are refused for one reason."""

    op_type: str
    """Empty where the reason is the same for every op."""
    nodes: list[Node]
    partitions: int
    """If the provider took them."""


def _by_condition(plan: Plan, explained: set[Node]) -> tuple[list[Cause], list[Cause]]:
    """Those that gain nothing alone are shown as the set that does. The rest come apart, as one cause."""
    before, groups = len(plan.partitions), _groups(plan, explained)
    if len(groups) == 1:
        return [_alone(plan, groups[0])], []
    idle = [g for g in groups if g.partitions >= before > 0 and plan.share_of(g.nodes) < _NOTABLE_SHARE]
    needed, fewest = _fewest_together(plan, groups)
    causes = [_alone(plan, g) for g in groups if g.partitions < before or g not in (*idle, *needed)]
    if needed:
        members = "; ".join(_described(plan, group) for group in needed)
        causes.append(
            _cause(plan, needed, f"taking these together {_gives(fewest, before)}: {members}", fewest)
        )
    idle = [group for group in idle if group not in needed]
    if not idle:
        return causes, []
    op_types = listing(dict.fromkeys(node.op_type for node in _nodes_of(idle)))
    message = (
        f"{plural(len(_nodes_of(idle)), 'node')} on the CPU ({op_types}): taking them saves no partition"
    )
    return causes, [_cause(plan, idle, message, before)]


def _alone(plan: Plan, group: _Group) -> Cause:
    before, share = len(plan.partitions), plan.share_of(group.nodes)
    outcome = f"taking {'them' if group.nodes[1:] else 'it'} {_gives(group.partitions, before)}"
    if group.partitions >= before and share >= _NOTABLE_SHARE:
        outcome += f", with {share:.0%} more of the compute"
    return _cause(plan, [group], f"{_described(plan, group)}; {outcome}", group.partitions)


def _groups(plan: Plan, explained: set[Node]) -> list[_Group]:
    found: dict[tuple[str, RefusalKind, Hashable], list[Node]] = {}
    for node, refusal in plan.refusals.items():
        if node not in explained and not refusal.kind & _ON_PURPOSE:
            op_type = "" if refusal.kind & _SAME_FOR_EVERY_OP else node.op_type
            found.setdefault((op_type, refusal.kind, refusal.condition), []).append(node)
    largest = sorted(found.items(), key=lambda group: -len(group[1]))[:_MOST_COUNTED]
    return [_Group(key[0], nodes, _count(plan, nodes)) for key, nodes in largest]


def _fewest_together(plan: Plan, groups: list[_Group]) -> tuple[list[_Group], int]:
    """The groups that together give fewer partitions than any one does, and how many."""
    splitting = _after_a_partition(plan)

    def count(chosen: list[_Group]) -> int:
        return _count(plan, [node for node in _nodes_of(chosen) if node in splitting])

    needed, fewest = groups, count(groups)
    if not 0 < fewest < min([len(plan.partitions), *(group.partitions for group in groups)]):
        return [], fewest
    for group in groups[::-1]:
        others = [other for other in needed if other is not group]
        if count(others) <= fewest:
            needed = others
    return needed, count(needed)


def _after_a_partition(plan: Plan) -> set[Node | None]:
    """The other nodes on the CPU split nothing."""
    found: set[Node | None] = set(plan.partition_of)
    for node in plan.view.facts.nodes:
        if any(value.producer in found for value in node.reads()):
            found.add(node)
    return found


def _count(plan: Plan, also_taken: list[Node]) -> int:
    count = support_of(plan.target).count_partitions if plan.target.provider.is_predicted else count_waves
    return count(plan, set(also_taken))


def _nodes_of(groups: list[_Group]) -> list[Node]:
    return [node for group in groups for node in group.nodes]


def _described(plan: Plan, group: _Group) -> str:
    who = plan.view.label(group.nodes[0])
    if len(group.nodes) > 1:
        who = f"{plural(len(group.nodes), f'{group.op_type} node'.strip())}, such as {who}"
    return f"{who}: {plan.refusals[group.nodes[0]].reason}"


def _cause(plan: Plan, groups: list[_Group], message: str, partitions: int) -> Cause:
    return Cause(message, tuple(map(plan.view.name, _nodes_of(groups))), partitions)


def _gives(after: int, before: int) -> str:
    partitions = plural(after, "partition")
    return f"still gives {partitions}" if after == before else f"gives {partitions}, not {before}"
