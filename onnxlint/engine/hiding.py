"""Which problems only repeat an error that a more exact rule has found.

An error hides a problem of a vaguer rule only if the two share a cause. So it makes no difference whether the
user goes on to ignore, accept or downgrade the error: whatever else is wrong is still reported.
"""

from collections.abc import Iterator

from onnxlint.diagnosis.wording import named_node
from onnxlint.findings import Evidence
from onnxlint.model.graph import Node, Value
from onnxlint.rules import Effect, Problem, Rule, Subject

_SHAPE_RULES = "SHP"
_SPOIL_TYPES = ("TYP001", "TYP003", "TYP004")  # no type is right for what the node makes
_SPOIL_SHAPES = ("STR001", "STR002", "STR003", "STR004", "TYP006", "KRN005")  # a node is wrongly set up
_REWRITE_REACH = 3  # a fused node is named after any of those that it replaces


class Errors:
    """The errors that the rules have found so far on one target."""

    def __init__(self, subject: Subject) -> None:
        self._subject = subject
        self._all: list[tuple[Rule, Problem]] = []
        self._nodes: set[Node] = set()
        self._tensors: set[str] = set()
        self._mistyped: set[Value] = set()
        self._misshapen: set[Node] = set()

    def __bool__(self) -> bool:
        return bool(self._all)

    def add(self, rule: Rule, error: Problem) -> None:
        self._all.append((rule, error))
        if not rule.is_general:
            return  # a provider's trouble with a node says nothing of the graph's own
        if error.tensor:
            self._tensors.add(error.tensor)
        if error.node:
            self._nodes.add(error.node)
            if rule.code in _SPOIL_TYPES:
                self._follow_types(error.node)
            if rule.code in _SPOIL_SHAPES:
                self._follow_shapes(error.node)

    def hide(self, rule: Rule, problem: Problem) -> bool:
        if rule.evidence is Evidence.OBSERVED:
            return any(self.explaining(problem))
        if problem.node is None:
            return problem.tensor in self._tensors
        if problem.node in self._nodes:
            return True
        if rule.code.startswith(_SHAPE_RULES):
            return problem.node in self._misshapen
        return not self._mistyped.isdisjoint(problem.node.inputs)

    def explaining(self, seen: Problem) -> Iterator[tuple[Rule, Problem]]:
        """The errors that account for what a real session showed."""
        session = self._subject.session
        failure = session if session and not session.ok and not seen.tensor else None
        effect: Effect = "wrong"
        if failure:
            effect = failure.stage
        # A search finds some node for any failure; only one that ONNX Runtime names rules a cause out.
        node = named_node(self._subject.facts, failure.message) if failure else seen.node
        nearby = _around(node)
        for rule, error in self._all:
            if rule.evidence is Evidence.OBSERVED and failure:
                yield rule, error  # another account of the same session
            elif self._may_lead_to(effect, rule, error):
                is_named = failure is not None and names(failure.message, error)
                if is_named or node is None or self._reaches(rule, error, node, nearby):
                    yield rule, error

    def _may_lead_to(self, effect: Effect, rule: Rule, error: Problem) -> bool:
        subject = self._subject
        if not rule.is_general and not (subject.has_session and subject.probed_target == subject.target):
            return False  # the session was on the CPU
        if error.needs_optimizer and subject.diagnosis:
            is_optimizers_fault = subject.diagnosis.highest_level is not None
            if not is_optimizers_fault and subject.experiment.control is not None:
                return False
            if is_optimizers_fault and error.effect == "wrong":
                return True  # a wrong rewrite may give shapes that do not fit
        return (error.effect or rule.effect) in (effect, None)

    def _reaches(self, rule: Rule, error: Problem, node: Node, nearby: set[Node]) -> bool:
        if error.node is None:
            return any(value.name == error.tensor for value in node.reads())
        if node is error.node or node in error.node.scope.owners or error.node in node.scope.owners:
            return True
        if rule.code in _SPOIL_TYPES and not self._mistyped.isdisjoint(node.inputs):
            return True
        return (not rule.is_general or error.needs_optimizer) and error.node in nearby

    def _follow_types(self, start: Node) -> None:
        """The type of what a mistyped node makes is a guess, and so is each type that is copied from it."""
        dtype = self._subject.facts.types.dtype
        waiting = [value for value in start.outputs if value and dtype(value) in map(dtype, start.inputs)]
        while waiting:
            value = waiting.pop()
            if value in self._mistyped:
                continue
            self._mistyped.add(value)
            for use in value.uses:
                if not use.node.is_op("Cast"):
                    waiting += [made for made in use.node.outputs if made and dtype(made) == dtype(value)]

    def _follow_shapes(self, start: Node) -> None:
        waiting = [start]
        while waiting:
            node = waiting.pop()
            if node not in self._misshapen:
                self._misshapen.add(node)
                for value in filter(None, node.outputs):
                    waiting += [use.node for use in value.uses]


def names(message: str, problem: Problem) -> bool:
    """Whether a message of ONNX Runtime has the problem's node or tensor in quotes or brackets."""
    own = filter(None, (problem.node and problem.node.name, problem.tensor))
    return any(f"{left}{name}{right}" in message for name in own for left, right in ("''", '""', "()"))


def _around(node: Node | None) -> set[Node]:
    found = {node} if node else set()
    for _ in range(_REWRITE_REACH):
        for each in list(found):
            found.update(value.producer for value in each.reads() if value.producer)
            for value in filter(None, each.outputs):
                found.update(value.readers)
    return found
