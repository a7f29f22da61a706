"""From ONNX Runtime's messages to the user's nodes and plain words, and from a cure to a line of code."""

import json
import re
from collections.abc import Sequence

from onnxlint.facts import Facts
from onnxlint.model.graph import Node
from onnxlint.runtime.child.jobs import LEVELS
from onnxlint.runtime.session import SessionResult
from onnxlint.target import OptLevel
from onnxlint.text import listing, quote, quoted_in

_QUOTED = re.compile(r"(?:[Nn]ame:? ?|[Nn]ode,? ?|input |arg )[('\"]+(.*?)[)'\"]")
_BARE = re.compile(r"(?:[Nn]ode|initializer):? ([^\s'\"(]+?)[.,]?(?:\s|$)")
_OP_TYPE = re.compile(r"while running (\w+) node|implementation for (\w+)\(|Op \((\w+)\)")
_ADDED_TO_A_NAME = re.compile(r"_nchwc$|_token_\d+$|/\w+Fusion/?$")
_WRAPPING = re.compile(
    r"Non-zero status code returned while running \w+ node\. Name:'.*?' Status Message: "
    r"|Exception during initialization: |This is an invalid model\. "
)
# The first that matches counts.
_CAUSES = (
    (r"construct locale", "its kernel needs a locale that this machine lacks, as many containers do"),
    (r"is not a registered function|No Op registered", "this release does not know the op"),
    (r"Could not find an implementation|Kernel not found|Failed to find kernel", "no kernel takes its types"),
    (r"is not a graph input, initializer|Missing Input", "it reads a tensor that nothing makes"),
    (r"Type Error|TypeInferenceError", "the element types do not fit the op"),
    (r"ShapeInferenceError", "ONNX Runtime's shape inference refuses its operands"),
    (r"not (yet |currently )?(support|implement)|unsupported|only support", "its kernel lacks this case"),
    (r"broadcast", "the shapes of its operands do not broadcast"),
    (r"cannot be reshaped", "the new shape has another number of elements"),
    (r"must match|mismatch|not equal to", "the shapes of its operands do not match"),
    (r"\baxis\b|\baxes\b", "an axis does not fit its operands"),
    (r"out of (data )?(bounds|range)", "an index or size is out of range"),
    (r"alloc", "it needs more memory than there is"),
    (
        r"shape|dimension|\bdims?\b|\brank\b|\bsize\b|scalar",
        "the shapes of its operands do not suit its kernel",
    ),
    (r"attribute", "its kernel refuses an attribute"),
)


def named_node(facts: Facts, message: str) -> Node | None:
    """The optimizer names what it makes after a node or tensor that it replaced."""
    names: set[str] = set()
    for name in filter(None, _QUOTED.findall(message) + _BARE.findall(message)):
        names |= {name, _ADDED_TO_A_NAME.sub("", name)}
    op_types = ["".join(groups) for groups in _OP_TYPE.findall(message)]
    named = [node for node in facts.nodes if node.name in names or not names.isdisjoint(node.proto.output)]
    # A failure inside a branch or body is passed up by each node around it.
    innermost = max(named, key=lambda node: len(node.scope.owners), default=None)
    alike = facts.nodes_of(*op_types[-1:])
    if len(alike) == 1 and (innermost is None or innermost in alike[0].scope.owners):
        return alike[0]
    return innermost


def own_words(message: str) -> str:
    """ONNX Runtime's text, without what it says of every failure or an assertion that it explains."""
    text = _WRAPPING.sub("", message)
    _, is_assertion, explanation = text.partition(" was false. ")
    return explanation if is_assertion and explanation else text


def plain_cause(message: str) -> str | None:
    text = own_words(message)
    return next((words for pattern, words in _CAUSES if re.search(pattern, text, re.IGNORECASE)), None)


def describe_failure(session: SessionResult, nodes: Sequence[Node]) -> str:
    """`nodes` are those that fail together, if any are known."""
    stage = "session creation" if session.stage == "load" else "the run"
    what = {
        "error": f"{stage} fails",
        "crash": f"{stage} crashes ({session.message})",
        "hang": f"{stage} hangs ({session.message})",
    }[session.status]
    if not nodes:
        return what
    place = listing(map(str, nodes), limit=6)
    words = {*_QUOTED.findall(session.message), *_BARE.findall(session.message), *quoted_in(session.message)}
    operands = [value.name for value in nodes[-1].reads() if value.name in words]
    return (
        f"{what} at {place}, which reads {quote(operands[0])}" if len(operands) == 1 else f"{what} at {place}"
    )


def session_code(optimizers: Sequence[str], level: OptLevel | None) -> str | None:
    if optimizers:
        return f"ort.InferenceSession(path, disabled_optimizers={json.dumps(list(optimizers))})"
    return level and f"options.graph_optimization_level = ort.GraphOptimizationLevel.{LEVELS[level]}"
