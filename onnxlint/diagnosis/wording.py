"""From ONNX Runtime's messages to the user's nodes, and from a cure to a line of code."""

import json
import re
from collections.abc import Sequence

from onnxlint.facts import Facts
from onnxlint.model.graph import Node
from onnxlint.runtime.child.jobs import LEVELS
from onnxlint.target import OptLevel


def named_node(facts: Facts, message: str) -> Node | None:
    """The optimizer names what it makes after a node or tensor that it replaced."""
    quoted = [
        name
        for name in re.findall(r"(?:[Nn]ame:? ?|[Nn]ode,? ?|input |arg )[('\"]+(.*?)[)'\"]", message)
        if name
    ]
    names = {*quoted, *(re.sub(r"_nchwc$|_token_\d+$|/\w+Fusion/?$", "", name) for name in quoted)}
    found = next(
        (node for node in facts.nodes if node.name in names or not names.isdisjoint(node.proto.output)), None
    )
    op_type = re.search(r"while running (\w+) node|implementation for (\w+)\(|Op \((\w+)\)", message)
    alike = facts.nodes_of(*filter(None, op_type.groups())) if op_type else []
    return found or (alike[0] if len(alike) == 1 else None)


def session_code(optimizers: Sequence[str], level: OptLevel | None) -> str | None:
    if optimizers:
        return f"ort.InferenceSession(path, disabled_optimizers={json.dumps(list(optimizers))})"
    return level and f"options.graph_optimization_level = ort.GraphOptimizationLevel.{LEVELS[level]}"
