"""Where a value's element type comes from, and which type the rest of the graph expects of it."""

from collections import deque
from collections.abc import Iterator

from onnxlint.facts import Facts, dtypes
from onnxlint.facts.schemas import signature_of
from onnxlint.model.graph import Node, Value
from onnxlint.text import quote


def type_source(facts: Facts, value: Value) -> Value:
    """The first value upstream that has the type for a reason of its own."""
    seen = set()
    while value not in seen:
        seen.add(value)
        value = facts.type_sources.get(value) or _inherited_from(facts, value) or value
    facts.type_sources |= dict.fromkeys(seen, value)
    return value


def describe_type_source(facts: Facts, value: Value) -> str:
    """'float16 from Cast 'narrow'', to follow "'x' is"."""
    source, name = type_source(facts, value), facts.types.dtype(value)
    node = source.producer
    if source.initializer is not None or (node and node.is_op("Constant")):
        return f"a {name} constant" if source is value else f"{name} from constant {quote(source.name)}"
    if node is None:
        kind = "input" if source.scope.owner is None else "subgraph input"
        return f"declared as {name} {kind}" if source is value else f"{name} from {kind} {quote(source.name)}"
    return f"{name} from {node}" + ("" if signature_of(node) else ", by its annotation")


def _inherited_from(facts: Facts, value: Value) -> Value | None:
    node = value.producer
    if node is None:
        return value.argument
    position = node.outputs.index(value)
    if inner := node.body or (node.subgraphs.get("then_branch") if node.is_op("If") else None):
        return inner.outputs[position] if position < len(inner.outputs) else None
    same = [
        v
        for v in _same_typed(node, value)
        if v in node.inputs and facts.types.dtype(v) == facts.types.dtype(value)
    ]
    # A computed operand says more about the flow of types than a constant beside it.
    return min(same, key=lambda v: facts.constants.tensor(v) is not None, default=None)


def _same_typed(node: Node, value: Value) -> list[Value]:
    """The node's other inputs and outputs that its schema binds to the type of `value`."""
    signature = signature_of(node)
    if signature is None:
        return []
    places = [*signature.bound_inputs(node), *signature.bound_outputs(node)]
    parameters = {formal.type for _, other, formal in places if other is value and formal.is_homogeneous}
    parameters = {parameter for parameter in parameters if len(signature.allowed(parameter)) > 1}
    return [other for _, other, formal in places if other is not value and formal.type in parameters]


def expected_type(facts: Facts, value: Value) -> str | None:
    """The type that the nearest annotation or operand downstream asks of `value`."""
    passed: list[Value] = []
    found = _nearest_expectation(facts, value, passed)
    facts.expected_types |= dict.fromkeys(passed, found)
    return found


def _nearest_expectation(facts: Facts, value: Value, passed: list[Value]) -> str | None:
    queue, seen = deque([value]), {value}
    while queue:
        current = queue.popleft()
        if known := dtypes.type_name(current.declared) or facts.expected_types.get(current):
            return known
        if current in facts.expected_types:
            continue
        passed.append(current)
        for follower in _followers(current):
            if facts.constants.tensor(follower) is not None:
                continue  # it may be as wrong as the constant that caused the conflict
            if name := facts.types.certain_dtype(follower):
                return name
            if follower not in seen:
                seen.add(follower)
                queue.append(follower)
        for node, position in current.uses:
            signature = signature_of(node)
            for at, _, formal in signature.bound_inputs(node) if signature else ():
                if signature and at == position and len(allowed := signature.allowed(formal.type)) == 1:
                    return next(iter(allowed))
    return None


def _followers(value: Value) -> Iterator[Value]:
    """Values that must have the same type, next to `value` or after it."""
    for node, position in value.uses:
        yield from node.body.inputs[position : position + 1] if node.body else _same_typed(node, value)
    owner = value.scope.owner
    if owner and value.is_output and (owner.body or owner.is_op("If")):
        position = value.scope.outputs.index(value)
        yield from filter(None, [owner.output(position)])
        for branch in owner.subgraphs.values():
            yield from branch.outputs[position : position + 1]
