"""Where to cut a model into stages. Each node of the main graph that is no constant gets a stage, from 0."""

from collections.abc import Sequence

from onnxlint.errors import UsageError
from onnxlint.facts import Facts
from onnxlint.facts.origins import DataDependent
from onnxlint.model.graph import Node, Value
from onnxlint.providers.plan import Plan
from onnxlint.text import did_you_mean, quote

_LIGHT = 0.01  # of the compute, for one node


def constant_nodes(facts: Facts) -> set[Node]:
    """They are copied into every stage that needs them."""
    found: set[Node] = set()
    for node in facts.graph.nodes:
        is_fixed = not node.subgraphs and not node.op_type.startswith(("Random", "Bernoulli", "Multinomial"))
        if is_fixed and all(
            v.producer in found or facts.constants.tensor(v) is not None for v in node.reads()
        ):
            found.add(node)
    return found


def cut_at_tensors(facts: Facts, names: Sequence[str]) -> dict[Node, int]:
    """Tensors side by side are one cut, and one that follows another starts a further stage."""
    named, constants = {_tensor(facts, name) for name in names}, constant_nodes(facts)
    nodes = [node for node in facts.graph.nodes if node not in constants]
    cuts_before: dict[Node | None, int] = {}
    for node in nodes:
        cuts_before[node] = 0
        for value in node.reads():
            cuts = cuts_before.get(value.producer, 0)
            if value in named:
                cuts += 1
            cuts_before[node] = max(cuts_before[node], cuts)
    last = max(cuts_before.values(), default=0)
    stages: dict[Node, int] = {}
    for node in reversed(nodes):  # as late as its readers allow
        own = [cuts_before[node] for value in node.outputs if value in named]
        stages[node] = min(
            [last, *own, *(stages[r] for v in node.outputs if v for r in v.readers if r in stages)]
        )
    if not last or any(value.producer in constants for value in named):
        raise UsageError("nothing is computed on one side of that cut; name a tensor between two nodes")
    return stages


def _tensor(facts: Facts, name: str) -> Value:
    value = facts.graph.values.get(name)
    if value is None or value.producer is None:
        made = [name for name, value in facts.graph.values.items() if value.producer]
        raise UsageError(f"no node of the main graph makes a tensor {quote(name)}{did_you_mean(name, made)}")
    return value


def body_and_tail(facts: Facts, plan: Plan | None) -> dict[Node, int]:
    """The tail has what follows a data-dependent size, or a refused node with only light work after it."""
    constants, compute = constant_nodes(facts), facts.cost.compute
    nodes = [node for node in facts.graph.nodes if node not in constants]
    limit, light = _LIGHT * sum(compute[node] for node in nodes), set()
    for node in reversed(nodes):
        is_heavy = compute[node] > limit and (
            node.is_op("Conv", "ConvTranspose", "MatMul", "Gemm") or compute[node] > 10 * limit
        )
        if not is_heavy and all(
            reader in light for value in node.outputs if value for reader in value.readers
        ):
            light.add(node)
    refused = {plan.view.original(node) for node in plan.refusals} if plan else set()
    stages: dict[Node, int] = {}
    for node in nodes:
        is_dynamic = any(
            isinstance(o, DataDependent) for value in node.outputs for o in facts.origins.of_value(value)
        )
        follows = any(stages.get(value.producer) for value in node.reads() if value.producer)
        stages[node] = int(is_dynamic or follows or (node in refused and node in light))
    for node in reversed(nodes):  # what only prepares an operand of the tail goes with it
        readers = [reader for value in node.outputs if value for reader in value.readers]
        if (
            readers
            and all(stages[reader] for reader in readers)
            and (node in refused or facts.origins.of_content(node.output()) is not None)
        ):
            stages[node] = 1
    if len(set(stages.values())) < 2:
        why = "no size depends on the data"
        if plan:
            why += ", and the provider takes the end of the graph"
        raise UsageError(
            f"there is no {'static body' if any(stages.values()) else f'tail to cut off: {why}'}; "
            "name the cut with --at"
        )
    return stages
