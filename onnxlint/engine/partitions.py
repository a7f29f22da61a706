"""`partitions`: which nodes a provider takes, and why not the others."""

from collections.abc import Sequence

from onnxlint.causes import ranked_causes
from onnxlint.engine.check import give_caveats
from onnxlint.engine.job import Job, label
from onnxlint.errors import UsageError
from onnxlint.facts import Facts
from onnxlint.model.dims import with_pins
from onnxlint.model.graph import Node
from onnxlint.model.model import Model
from onnxlint.providers import MODELLED
from onnxlint.providers.plan import Plan
from onnxlint.reports import PartitionReport, PlacedNode, Placement
from onnxlint.target import PROVIDER_TITLES, Target
from onnxlint.text import listing


def partition_model(job: Job, model: Model) -> list[PartitionReport]:
    """One report for each target."""
    settings = job.settings(model)
    facts = Facts(with_pins(model, settings.pins))
    plans = [MODELLED[t.ep].plan(job.runtimes, facts, t) for t in partitioned_targets(settings.targets)]
    return [_report(job, plan) for plan in plans]


def partitioned_targets(targets: Sequence[Target]) -> list[Target]:
    chosen = [target for target in targets if target.ep != "cpu"]
    choices = listing((f"--ep {ep}" for ep in MODELLED), limit=10, last="or")
    if not chosen:
        raise UsageError(f"the CPU runs the whole graph; name the provider to partition for, as in {choices}")
    if unknown := next((target for target in chosen if target.ep not in MODELLED), None):
        raise UsageError(
            f"onnxlint cannot predict what {PROVIDER_TITLES[unknown.ep]} takes; it can for {choices}"
        )
    return chosen


def placement(plan: Plan) -> Placement:
    return Placement(len(plan.partitions), len(plan.partition_of), len(plan.view.facts.nodes))


def _report(job: Job, plan: Plan) -> PartitionReport:
    give_caveats(job, plan)
    facts = plan.view.facts
    return PartitionReport(
        label(plan.view.written.model),
        plan.target,
        plan.outcome,
        len(plan.partitions),
        tuple(_placed(plan, node) for node in facts.graph.nodes),
        tuple(_placed(plan, node) for node in facts.nodes if node.scope.owner),
        tuple(ranked_causes(job.runtimes, plan)),
        failure=_first_failure(plan),
        approximate=plan.view.approximate,
    )


def _placed(plan: Plan, node: Node) -> PlacedNode:
    partition = plan.partition_of.get(node)
    reason = plan.refusals[node].reason if node in plan.refusals else "it lies on a cycle"
    return PlacedNode(
        plan.view.name(node), node.op_type, partition, reason if partition is None else None, node.scope.path
    )


def _first_failure(plan: Plan) -> str | None:
    if not plan.failures:
        return None
    failure = plan.failures[0]
    node = plan.view.label(failure.node) if failure.node else ""
    return failure.message if node in failure.message else f"{node}: {failure.message}"
