from collections.abc import Iterator

from onnxlint.findings import Severity
from onnxlint.fixers import Repair, cast_around, convert_opset, equivalents
from onnxlint.model.graph import Node, Value
from onnxlint.placement.patches import Patcher
from onnxlint.providers.host_nodes import reads_on_host
from onnxlint.providers.plan import Plan
from onnxlint.providers.refusals import BY_DESIGN, RefusalKind
from onnxlint.rules import Problem, Rule, Subject
from onnxlint.rules.explanation import explain
from onnxlint.text import size

EXPLANATION = explain(
    finds="""
    A node falls back to the CPU, since a GPU provider has no kernel for its op, opset or type.

    Shape arithmetic stays on the CPU by design and is not reported.
    """,
    why="""
    Its inputs are then copied to the host and its results back, and the GPU waits. ONNX Runtime says only "N
    Memcpy nodes are added to the graph".
    """,
    fix_safety="""
    `fix` removes a fall-back by a lossless Cast, another opset or an equivalent form, where the plan is then
    better. Those are safe. A Cast that may lose values, or a form that only approximates, needs
    `--unsafe-fixes`. Ignore this rule, and `fix` leaves the placement alone.
    """,
)


def check(subject: Subject) -> Iterator[Problem]:
    plan = subject.plan
    if plan.failures:
        return
    groups: dict[tuple[str, str], list[Node]] = {}
    for node, refusal in plan.refusals.items():
        if refusal is not BY_DESIGN:
            groups.setdefault((node.op_type, refusal.reason), []).append(node)
    patcher = Patcher(plan, unsafe=True)
    for cause, nodes in groups.items():
        op_type, because = cause
        copies = {value for node in nodes for value in _copied(plan, node)}
        if copies:
            volume = size(sum(map(plan.view.facts.cost.bytes, copies)))
            noun = "copy" if len(copies) == 1 else "copies"
            because += f"; that takes {len(copies)} host-device {noun} ({volume}) in each run"
        elif all(plan.view.facts.origins.of_content(node.output()) is not None for node in nodes):
            continue  # shape arithmetic
        original, repair = plan.view.original(nodes[0]), None
        if plan.refusals[nodes[0]].kind & RefusalKind.OPSET:
            repair = Repair(convert_opset.FIXER, "try another opset", None)
        elif original and original.op_type == op_type and (found := patcher.repair(original)):
            repair = Repair(found.fixer, f"try to {found.summary}", None, safety=found.safety)
        for node in nodes:
            message = f"{plan.view.label(node)} falls back to the CPU"
            yield Problem(message, plan.view.original(node), because=because, repair=repair, cause=cause)


def _copied(plan: Plan, node: Node) -> Iterator[Value]:
    for value in node.reads():
        if (
            value.producer in plan.partition_of
            and value.producer
            and not value.producer.is_op("Shape", "Size")
        ):
            yield value
    for output in filter(None, node.outputs):
        if any(reader in plan.partition_of and not reads_on_host(reader, at) for reader, at in output.uses):
            yield output


RULE = Rule(
    "EP004",
    "cpu-fallback",
    Severity.INFO,
    EXPLANATION,
    check,
    fixers=(cast_around.FIXER, convert_opset.FIXER, equivalents.FIXER),
    for_providers=lambda provider: provider.has_kernel_table,
)
