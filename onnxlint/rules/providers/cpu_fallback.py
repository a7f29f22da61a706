"""A node falls back to the CPU, since CUDA or DirectML has no kernel for its op, opset or type.

Its inputs are then copied to the host and its results back, and the GPU waits. ONNX Runtime says only
"N Memcpy nodes are added to the graph". Shape arithmetic stays on the CPU by design and is not reported.

`fix` removes a fall-back by a lossless Cast, another opset or an equivalent form, where the plan is then
better. Ignore this rule, and `fix` leaves the placement alone.
"""

from collections.abc import Iterator

from onnxlint.findings import Severity
from onnxlint.fixers import Repair, cast_around, convert_opset, equivalents
from onnxlint.model.graph import Node, Value
from onnxlint.placement.patches import Patcher
from onnxlint.providers.host_nodes import reads_on_host
from onnxlint.providers.plan import BY_DESIGN, Plan
from onnxlint.rules import Problem, Rule, Subject
from onnxlint.text import size


def check(subject: Subject) -> Iterator[Problem]:
    plan = subject.plan
    groups: dict[tuple[str, str], list[Node]] = {}
    for node, refusal in plan.refusals.items() if not plan.failures else ():
        if refusal is not BY_DESIGN:
            groups.setdefault((node.op_type, refusal.reason), []).append(node)
    patcher = Patcher(plan, unsafe=True)
    for cause, nodes in groups.items():
        copies = {value for node in nodes for value in _copied(plan, node)}
        if not copies and all(
            plan.view.facts.origins.of_content(node.output()) is not None for node in nodes
        ):
            continue
        volume = size(sum(map(plan.view.facts.cost.bytes, copies)))
        costs = f"{len(copies)} host-device {'copy' if len(copies) == 1 else 'copies'} ({volume}) in each run"
        original = plan.view.original(nodes[0])
        found = patcher.repair(original) if original and original.op_type == cause[0] else None
        repair = found and Repair(found.fixer, f"try to {found.summary}", None, safety=found.safety)
        if plan.refusals[nodes[0]].condition == "opset":
            repair = Repair(convert_opset.FIXER, "try another opset", None)
        for node in nodes:
            message = f"{plan.view.label(node)} falls back to the CPU"
            yield Problem(
                message,
                plan.view.original(node),
                because=cause[1] + f"; that takes {costs}" * bool(copies),
                repair=repair,
                cause=cause,
            )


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
    __doc__,
    check,
    fixers=(cast_around.FIXER, convert_opset.FIXER, equivalents.FIXER),
    eps=("cuda", "dml"),
)
