"""Ask the provider about one node."""

from onnxlint.facts import Facts
from onnxlint.model.graph import Node
from onnxlint.providers.coreml import ops  # noqa: F401  # registers the builders and conditions
from onnxlint.providers.coreml.conditions import BUILDERS, CONDITIONS, NEVER, Candidate, Fails, Unknown
from onnxlint.providers.coreml.setup import Setup
from onnxlint.providers.refusals import Refusal, RefusalKind


def refusal_of(facts: Facts, node: Node, setup: Setup) -> Refusal | None:
    """None if the provider takes the node. Raises Fails where the check itself fails."""
    if node.scope.owner and not setup.on_subgraphs:
        return Refusal(RefusalKind.IN_SUBGRAPH, "it is in a subgraph, and EnableOnSubgraphs is off")
    if missing := _missing_builder(node, setup):
        return Refusal(RefusalKind.OP, missing)
    candidate = Candidate(node, facts, setup, lambda other: takes(facts, other, setup))
    for condition in (*CONDITIONS[""], *CONDITIONS.get(node.op_type, ())):
        if not condition.applies(setup):
            continue
        try:
            reason = condition.check(candidate)
        except Unknown as cause:
            return Refusal(condition.kind, f"unknown: {cause}", condition, is_certain=False)
        except (IndexError, TypeError, ZeroDivisionError):
            return Refusal(condition.kind, "unknown: the node is malformed", condition, is_certain=False)
        if reason:
            return Refusal(condition.kind, reason, condition)
    return None


def takes(facts: Facts, node: Node, setup: Setup) -> bool:
    try:
        return refusal_of(facts, node, setup) is None
    except Fails:
        return False


def _missing_builder(node: Node, setup: Setup) -> str | None:
    # The provider looks at the op's name alone, whatever its domain.
    builder = BUILDERS.get(node.op_type)
    if builder is None or node.body:
        return f"the CoreML provider has no {node.op_type}"
    first = builder.first_release(ml_program=setup.ml_program)
    if first <= setup.minor:
        return None
    if first < NEVER:
        return f"{setup.format} takes {node.op_type} only from ONNX Runtime 1.{first}"
    other = "NeuralNetwork" if setup.ml_program else "MLProgram"
    first = builder.first_release(ml_program=not setup.ml_program)
    since = f", from ONNX Runtime 1.{first}" if first > setup.minor else ""
    return f"only {other} takes {node.op_type}{since}"
