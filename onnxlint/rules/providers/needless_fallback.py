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
from onnxlint.model.graph import Node
from onnxlint.placement.search import State, has_moves
from onnxlint.providers.plan import Plan
from onnxlint.rules import Problem, Rule, Subject
from onnxlint.rules.explanation import explain
from onnxlint.text import listing, plural

EXPLANATION = explain(
    finds="""
    Nodes stay on the CPU that the provider would take in another form.

    The figures come from the search that `fix` makes, so they are what it delivers. Only quantized nodes get
    no figure, since that would take the memory of the whole model in float.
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

_SUPPORTING = (compute_once.FIXER, split_partition.FIXER)


def check(subject: Subject) -> Iterator[Problem]:
    plan, provider = subject.plan, subject.target.provider.title
    if plan.failures or plan.placement.is_whole or not plan.refusals:
        return
    best = plan
    safe = subject.after_fix(False) if has_moves(plan, unsafe=False) else None
    if safe and _gains(safe, best):
        yield _gain(subject, safe, Safety.SAFE)
        best = safe.plan
    if quantized := [node for node in plan.refusals if node.op_type in dequantize.QUANTIZED_OPS]:
        yield Problem(
            f"{plural(len(quantized), 'quantized node')} cannot run on {provider}",
            plan.view.original(quantized[0]),
            because=f"{provider} gets {_spread(plan)}",
            advice="ship the float or float16 model",
            repair=Repair(dequantize.FIXER, "try to return them to float", None, safety=Safety.UNSAFE),
        )
    elif not best.placement.is_whole and has_moves(plan, unsafe=True):
        unsafe = subject.after_fix(True)
        if unsafe and _gains(unsafe, best):
            yield _gain(subject, unsafe, Safety.UNSAFE)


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
        kinds = listing(dict.fromkeys(node.op_type for node in nodes))
        message = f"{plural(len(nodes), 'node')} ({kinds}) could run on {provider} in another form"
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
