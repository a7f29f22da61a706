from collections.abc import Iterator

from onnxlint.facts import Facts
from onnxlint.findings import PARTITIONS, Extent, Safety, Severity
from onnxlint.fixers import (
    Repair,
    compute_once,
    dequantize,
    drop_nan_guard,
    equivalents,
    lower_rank,
    pin_dims,
    split_partition,
    take_branch,
    unfuse_attention,
)
from onnxlint.model.dims import pinned_dims
from onnxlint.model.fixed_inputs import fixed_inputs
from onnxlint.model.graph import Node
from onnxlint.placement.search import Search, State
from onnxlint.providers.plan import Plan
from onnxlint.providers.support import support_of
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
    start = _as_fix_starts(subject)
    safe = _searched(subject, start, unsafe=False)
    if safe.applied and safe.plan.placement.is_better_than(plan.placement):
        yield _gain(subject, safe, Safety.SAFE)
    if quantized := [node for node in plan.refusals if node.op_type in dequantize.QUANTIZED_OPS]:
        yield Problem(
            f"{plural(len(quantized), 'quantized node')} cannot run on {provider}",
            plan.view.original(quantized[0]),
            because=f"{provider} gets {_spread(plan)}",
            advice="ship the float or float16 model",
            repair=Repair(dequantize.FIXER, "try to return them to float", None, safety=Safety.UNSAFE),
        )
    elif not safe.plan.placement.is_whole:
        unsafe = _searched(subject, start, unsafe=True)
        if all(unsafe.plan.placement.is_better_than(other.placement) for other in (plan, safe.plan)):
            yield _gain(subject, unsafe, Safety.UNSAFE)


def _as_fix_starts(subject: Subject) -> State:
    """`check` only sets the pinned sizes on the inputs, and `fix` also folds what follows from them."""
    model = subject.facts.model
    if not pinned_dims(model.proto.graph) and not fixed_inputs(model):
        return State(model, subject.plan)
    model = pin_dims.following_sizes(model)
    return State(model, support_of(subject.target).plan(subject.runtimes, Facts(model), subject.target))


def _searched(subject: Subject, start: State, *, unsafe: bool) -> State:
    search = Search(subject.runtimes, subject.target, unsafe=unsafe)
    improved = search.improve(start.model, start.plan)
    plan = improved.plan.about(Facts(improved.model)) if improved.applied else start.plan
    final = search.drop_small_partitions(improved.model, plan)
    return State(final.model, final.plan, improved.applied + final.applied)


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
