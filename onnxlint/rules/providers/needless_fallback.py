from collections.abc import Iterator
from dataclasses import replace

from onnxlint.findings import PARTITIONS, Extent, Safety, Severity
from onnxlint.fixers import (
    Repair,
    dequantize,
    drop_nan_guard,
    equivalents,
    lower_rank,
    split_partition,
    take_branch,
)
from onnxlint.placement.choosing import worthwhile_patches
from onnxlint.rules import Problem, Rule, Subject
from onnxlint.rules.explanation import explain
from onnxlint.text import listing, plural

EXPLANATION = explain(
    finds="""
    Nodes stay on the CPU that the provider would take in another form.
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


def check(subject: Subject) -> Iterator[Problem]:
    if subject.plan.failures:
        return
    plan, provider = subject.plan, subject.target.provider.title
    repairs, partitions = worthwhile_patches(plan, unsafe=False, is_ignored=lambda node: False)
    if repairs:
        nodes = [repair.nodes[0] for repair in repairs]
        kinds = listing(dict.fromkeys(node.op_type for node in nodes))
        summary = listing(dict.fromkeys(repair.summary for repair in repairs))
        yield Problem(
            f"{plural(len(nodes), 'node')} ({kinds}) could run on {provider} in another form",
            nodes[0],
            because=f"that should give {plural(partitions, 'partition')}; there are {len(plan.partitions)}",
            repair=Repair(equivalents.FIXER, f"try to {summary}", None),
            extent=Extent(PARTITIONS, len(plan.partitions)),
        )
    if quantized := [node for node in plan.refusals if node.op_type in dequantize.QUANTIZED_OPS]:
        yield Problem(
            f"{plural(len(quantized), 'quantized node')} cannot run on {provider}",
            plan.view.original(quantized[0]),
            because=f"{provider} gets {plan.placement.compute_share:.0%} of the compute, in "
            f"{plural(len(plan.partitions), 'partition')}",
            advice="ship the float or float16 model",
            repair=Repair(dequantize.FIXER, "try to return them to float", None, safety=Safety.UNSAFE),
        )
    is_guarded = any(node.op_type == "IsNaN" for node in plan.refusals)
    if is_guarded and (repair := drop_nan_guard.drop_idle(subject.facts)):
        yield Problem(
            f"the IsNaN after Softmax leaves {provider} in {plural(len(repair.nodes), 'attention layer')}",
            repair.nodes[0],
            because="the exporter guards against masks of minus infinity, and this model has none",
            repair=replace(repair, summary=f"try to {repair.summary}", apply=None),
        )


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
    ),
    for_providers=lambda provider: provider.is_predicted and not provider.has_kernel_table,
)
