"""Rank what keeps nodes off a provider by the partitions that it costs."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass

from onnxlint.errors import UsageError
from onnxlint.facts import Facts
from onnxlint.facts.cost import usual_size
from onnxlint.fixers.pin_dims import pin
from onnxlint.model.dims import InputDim, Pins, input_dims
from onnxlint.model.graph import Node
from onnxlint.providers.plan import Plan, count_waves
from onnxlint.providers.refusals import BY_DESIGN, RefusalKind
from onnxlint.providers.support import support_of
from onnxlint.reports import Cause
from onnxlint.runtime.runtimes import Runtimes
from onnxlint.text import listing, plural, quote

_MOST_SINGLE_DIMS = 4  # each what-if has ONNX Runtime optimize the model once more
_MOST_COUNTED = 20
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
    for trial in trials:
        sizes = {dim.name: size for dim, size in trial.sizes.items()}
        causes.append(Cause(str(trial), tuple(map(plan.view.name, trial.freed)), trial.partitions, sizes))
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
    after = support_of(plan.target).plan(runtimes, Facts(pinned), plan.target)
    if after.view.approximate and not plan.view.approximate:
        return None
    still = {(node.op_type, after.view.name(node)) for node in after.refusals}
    freed = [node for node in plan.refusals if (node.op_type, plan.view.name(node)) not in still]
    return WhatIf(sizes, freed, plan, len(after.partitions))


def _by_condition(plan: Plan, explained: set[Node]) -> Iterator[Cause]:
    groups: dict[tuple[str, RefusalKind, Hashable], list[Node]] = {}
    for node, refusal in plan.refusals.items():
        if node not in explained and refusal is not BY_DESIGN:
            op_type = "" if refusal.kind & _SAME_FOR_EVERY_OP else node.op_type
            groups.setdefault((op_type, refusal.kind, refusal.condition), []).append(node)
    count = support_of(plan.target).count_partitions if plan.target.provider.is_predicted else count_waves
    for (op_type, _, _), nodes in sorted(groups.items(), key=lambda group: -len(group[1]))[:_MOST_COUNTED]:
        after = count(plan, set(nodes))
        who, them = plan.view.label(nodes[0]), "it"
        if len(nodes) > 1:
            who, them = f"{plural(len(nodes), f'{op_type} node'.strip())}, such as {who}", "them"
        outcome = f"taking {them} {_gives(after, len(plan.partitions))}"
        reason = plan.refusals[nodes[0]].reason
        yield Cause(f"{who}: {reason}; {outcome}", tuple(map(plan.view.name, nodes)), after)


def _gives(after: int, before: int) -> str:
    partitions = plural(after, "partition")
    return f"still gives {partitions}" if after == before else f"gives {partitions}, not {before}"
