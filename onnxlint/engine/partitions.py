"""`partitions`: which nodes a provider takes, and why not the others."""

from collections.abc import Sequence
from dataclasses import replace

from onnxlint.engine.job import Job, label
from onnxlint.errors import UsageError
from onnxlint.facts import Facts
from onnxlint.findings import Evidence
from onnxlint.fixers import pin_dims
from onnxlint.model.graph import Node
from onnxlint.model.model import Model
from onnxlint.placement.causes import ranked_causes
from onnxlint.providers.kept_on_cpu import ADDED_BY_FIX
from onnxlint.providers.observed import best_plan
from onnxlint.providers.plan import Plan
from onnxlint.providers.support import support_of
from onnxlint.reports import PartitionReport, PlacedNode, Stage
from onnxlint.runtime.stored import failure_to_open
from onnxlint.target import Target


def partition_model(job: Job, model: Model) -> list[PartitionReport]:
    """One report for each target."""
    settings = job.settings(model)
    facts = Facts(pin_dims.assuming(model, settings.pins))
    reports = []
    for target in partitioned_targets(settings.targets):
        report = _report(job, best_plan(job.runtimes, facts, target))
        # An approximate plan had no release to ask, or has its failure already.
        if not report.approximate and (refused := failure_to_open(job.runtimes, model, target)):
            report = replace(report, outcome="error", failure=refused.message)
        reports.append(report)
    return reports


def partitioned_targets(targets: Sequence[Target]) -> list[Target]:
    chosen = [target for target in targets if not target.provider.is_cpu]
    if not chosen:
        raise UsageError(
            "the CPU runs the whole graph; name the provider to partition for, as in --ep coreml"
        )
    return chosen


def give_caveats(job: Job, plan: Plan) -> None:
    for caveat in support_of(plan.target).caveats(plan.target):
        job.notify(caveat)
    if plan.view.approximate:
        job.is_repeatable = False
        path, provider = label(plan.view.written.model), plan.target.provider.title
        job.notify(f"{path}: the {provider} prediction is approximate: {plan.view.approximate}")


def _report(job: Job, plan: Plan) -> PartitionReport:
    alternative = None
    if plan.refusals and plan.target.provider.is_predicted:
        alternative = support_of(plan.target).alternative(plan)
    if plan.evidence is Evidence.PREDICTED:
        give_caveats(job, plan)
    groups = _in_stages(plan)
    stage_of = {node: number for number, group in enumerate(groups) for node in group}
    placed = {node: _placed(plan, node, stage_of) for node in plan.view.facts.nodes}
    return PartitionReport(
        label(plan.view.written.model),
        plan.target,
        plan.outcome,
        len(plan.partitions),
        tuple(entry for node, entry in placed.items() if not node.scope.owner),
        plan.placement,
        tuple(_stage(plan, group) for group in groups),
        alternative,
        tuple(entry for node, entry in placed.items() if node.scope.owner),
        tuple(ranked_causes(job.runtimes, plan)),
        failure=_first_failure(plan),
        approximate=plan.view.approximate,
        evidence=plan.evidence,
        not_run=plan.not_run,
        observed_on=plan.source,
    )


def _in_stages(plan: Plan) -> list[list[Node]]:
    """A CPU node comes right after the last partition that it waits for. A subgraph's go with its owner."""
    after: dict[Node, int] = {}
    groups: dict[tuple[int, bool], list[Node]] = {}
    for node in plan.view.facts.nodes:
        if node in plan.partition_of:
            after[node] = plan.partition_of[node]
        elif node.scope.owner:
            after[node] = after.get(node.scope.owner, -1)
        else:
            after[node] = max(
                (after.get(value.producer, -1) for value in node.reads() if value.producer), default=-1
            )
        groups.setdefault((after[node], node not in plan.partition_of), []).append(node)
    return [groups[key] for key in sorted(groups)]


def _stage(plan: Plan, nodes: list[Node]) -> Stage:
    inside, facts = set(nodes), plan.view.facts
    read = {v for node in nodes for v in node.reads() if v.initializer is None and v.producer not in inside}
    return Stage(
        plan.partition_of.get(nodes[0]), len(nodes), plan.share_of(nodes), sum(map(facts.cost.bytes, read))
    )


def _placed(plan: Plan, node: Node, stage_of: dict[Node, int]) -> PlacedNode:
    partition = plan.partition_of.get(node)
    reason = plan.refusals[node].reason if node in plan.refusals else "no session gets as far as placing it"
    return PlacedNode(
        plan.view.name(node),
        node.op_type,
        partition,
        reason if partition is None else None,
        node.scope.path,
        stage_of[node],
        plan.share_of([node]),
        plan.refusals.get(node) is ADDED_BY_FIX,
    )


def _first_failure(plan: Plan) -> str | None:
    if not plan.failures:
        return None
    failure = plan.failures[0]
    node = plan.view.label(failure.node) if failure.node else ""
    return failure.message if node in failure.message else f"{node}: {failure.message}"
