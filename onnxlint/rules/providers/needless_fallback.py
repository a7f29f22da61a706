from collections.abc import Iterator

from onnxlint.findings import PARTITIONS, Extent, Safety, Severity
from onnxlint.fixers import (
    Repair,
    compute_once,
    dequantize,
    drop_nan_guard,
    equivalents,
    lower_rank,
    split_partition,
    take_branch,
    unfuse_attention,
)
from onnxlint.model.dims import input_dims
from onnxlint.model.graph import Node
from onnxlint.placement.search import State, first_moves
from onnxlint.providers.plan import Plan
from onnxlint.rules import Problem, Rule, Subject
from onnxlint.rules.explanation import explain
from onnxlint.text import listing, plural

EXPLANATION = explain(
    finds="""
    Nodes stay on the CPU that the provider would take in another form.

    The figures come from the search that `fix` makes, so they are what it delivers. There are none where that
    would take too long for a check: for quantized nodes, for over 5,000 nodes, or for over 1,000 with dynamic
    dims.
    """,
    why="""
    Each partition costs a copy to the provider and back, and a model in many pieces can be slower than on the
    CPU alone.
    """,
    fix_safety="""
    `fix` tries equivalent forms, and keeps those with which the plan is better once ONNX Runtime has
    optimized the result. Those are safe. It needs `--unsafe-fixes` to approximate Erf or Gelu, to return
    quantized nodes to float, and to drop the IsNaN after a Softmax. Ignore this rule, and `fix` leaves the
    placement alone.
    """,
)

_MOST_NODES = 5000
_MOST_DYNAMIC_NODES = 1000  # such a graph takes many more plans
_SUPPORTING = (compute_once.FIXER, split_partition.FIXER)


def check(subject: Subject) -> Iterator[Problem]:
    plan, provider = subject.plan, subject.target.provider.title
    if plan.failures or plan.placement.is_whole or not plan.refusals:
        return
    quantized = [node for node in plan.refusals if node.op_type in dequantize.QUANTIZED_OPS]
    repairs, has_edges = first_moves(plan, unsafe=not quantized)
    most_nodes = _MOST_DYNAMIC_NODES if input_dims(subject.facts.model.proto.graph) else _MOST_NODES
    best = plan
    for safety in (Safety.SAFE, Safety.UNSAFE):
        own = [repair for repair in repairs if repair.safety is safety]
        if len(plan.view.facts.nodes) > most_nodes:
            yield from _untried(subject, own)
        elif (own or (has_edges and safety is Safety.SAFE)) and not best.placement.is_whole:
            state = subject.after_fix(safety is Safety.UNSAFE)
            if state and _gains(state, best):
                yield _gain(subject, state, safety)
                best = state.plan
    if quantized:
        yield Problem(
            f"{plural(len(quantized), 'quantized node')} cannot run on {provider}",
            plan.view.original(quantized[0]),
            because=f"{provider} gets {_spread(plan)}",
            advice="ship the float or float16 model",
            repair=Repair(dequantize.FIXER, "try to return them to float", None, safety=Safety.UNSAFE),
        )


def _untried(subject: Subject, repairs: list[Repair]) -> Iterator[Problem]:
    nodes = [node for repair in repairs for node in repair.nodes]
    if nodes:
        plan, provider = subject.plan, subject.target.provider.title
        summary = listing(dict.fromkeys(repair.summary for repair in repairs))
        yield Problem(
            f"{_counted(nodes)} may run on {provider} in another form",
            nodes[0],
            because=f"{provider} gets {_spread(plan)}; the model is too large for `check` to try the forms",
            repair=Repair(repairs[0].fixer, f"try to {summary}", None, safety=repairs[0].safety),
            extent=Extent(PARTITIONS, len(plan.partitions)),
        )


def _counted(nodes: list[Node]) -> str:
    return f"{plural(len(nodes), 'node')} ({listing(dict.fromkeys(node.op_type for node in nodes))})"


def _gains(state: State, over: Plan) -> bool:
    return bool(state.applied) and state.plan.placement.is_better_than(over.placement)


def _gain(subject: Subject, state: State, safety: Safety) -> Problem:
    plan, provider = subject.plan, subject.target.provider.title
    own = [each for each in state.applied if each.change.safety is safety] or list(state.applied)
    main = [each for each in own if each.fixer not in _SUPPORTING] or own
    nodes = _refused_nodes(plan, {name for each in main for name in each.claim.tensors})
    if any(each.fixer is drop_nan_guard.FIXER for each in main):
        tests = [plan.view.original(node) for node in plan.refusals if node.op_type == "IsNaN"]
        nodes = [*nodes, *filter(None, tests)]
    message = f"light nodes on {provider} cost partitions of their own"
    if nodes:
        message = f"{_counted(nodes)} could run on {provider} in another form"
    elif main[0].fixer not in _SUPPORTING:
        message = f"more of the model could run on {provider} in another form"
    summary = listing(dict.fromkeys(each.change.summary for each in main))
    return Problem(
        message,
        next(iter(nodes), None),
        because=f"{provider} gets {_spread(plan)}; after `fix` it gets {_spread(state.plan)}",
        repair=Repair(main[0].fixer, summary, None, safety=safety),
        extent=Extent(PARTITIONS, len(plan.partitions)),
    )


def _refused_nodes(plan: Plan, results: set[str]) -> list[Node]:
    originals = dict.fromkeys(filter(None, map(plan.view.original, plan.refusals)))
    return [node for node in originals if not results.isdisjoint(node.proto.output)]


def _spread(plan: Plan) -> str:
    return f"{plan.placement.percent}% of the compute in {plural(len(plan.partitions), 'partition')}"


RULE = Rule(
    "EP002",
    "needless-fallback",
    Severity.INFO,
    EXPLANATION,
    check,
    fixers=(
        equivalents.FIXER,
        lower_rank.FIXER,
        take_branch.FIXER,
        dequantize.FIXER,
        drop_nan_guard.FIXER,
        split_partition.FIXER,
        unfuse_attention.FIXER,
        compute_once.FIXER,
    ),
    for_providers=lambda provider: provider.is_predicted and not provider.has_kernel_table,
)
