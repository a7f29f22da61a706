import re
from collections.abc import Iterator

from onnxlint.facts import Facts, dtypes
from onnxlint.facts.flow import MOVING_OPS
from onnxlint.findings import Severity
from onnxlint.fixers import guard_values
from onnxlint.model.graph import Node, Value
from onnxlint.rules import Problem, Rule, Subject
from onnxlint.rules.explanation import explain
from onnxlint.text import quote

EXPLANATION = explain(
    finds="""
    An input is switched off by multiplying with a 0/1 flag, which does not stop a NaN or an infinity.
    """,
    why="""
    Callers take such an input for unused and pass it uninitialized. `0 * NaN` is NaN, so the outputs are NaN
    on some runs and machines only (onnxruntime#23440, the mask input of SAM's decoder).
    """,
    fix_safety="""
    `fix` selects with Where before the product. That is safe, since it changes only results that were NaN,
    but it needs `--unsafe-fixes` where a later node tests for NaN. By hand, fill the input with zeros when it
    is unused.
    """,
)

_FLAG = re.compile(r"(?i)(^|[^a-z])(has|use|is|with|flag|enabled?|switch|on|present)([^a-z]|$)|flag")
_WEIGHT = re.compile(r"(?i)alpha|beta|lambda|weight|ratio|mix|blend|strength|scale|factor|rate|^[atw]$")


def check(subject: Subject) -> Iterator[Problem]:
    facts = subject.facts
    inputs = [value for value in facts.graph.inputs if value.initializer is None]
    floats = [value for value in inputs if facts.types.dtype(value) in dtypes.FLOATS]
    for flag in inputs:
        shape = facts.types.shape(flag) or (1,)
        if shape[0] not in (1, None) or any(size != 1 for size in shape[1:]):
            continue
        gates = list(_gates(facts, flag))
        is_switch = any(off for _, _, off in gates) and not _WEIGHT.search(flag.name)
        if not gates or not (facts.types.dtype(flag) == "bool" or is_switch or _FLAG.search(flag.name)):
            continue
        others = [value for value in floats if value is not flag]
        for off in (0, 1):
            closed = {node: position for node, position, at in gates if at == off}
            for data in others:
                for node in _only_through(facts, data, closed):
                    yield Problem(
                        f"{node} lets a NaN in input {quote(data.name)} through when "
                        f"{quote(flag.name)} switches it off",
                        node,
                        data.name,
                        because="the switch is a product, and 0 * NaN is NaN",
                        advice=f"fill {quote(data.name)} with zeros when it is unused",
                        repair=guard_values.select_before(
                            facts, node, closed[node], {flag.name: off, data.name: float("nan")}
                        ),
                    )


def _gates(facts: Facts, flag: Value) -> Iterator[tuple[Node, int, int]]:
    """Each Mul with the position of its gate, and the value of the flag that closes it."""
    pending, seen = [(flag, 0)], set()
    while pending:
        value, off = pending.pop()
        for node, position in facts.flow.uses(value):
            is_complement = node.is_op("Not") or (
                node.is_op("Sub") and position == 1 and facts.flow.scalar(node.input(0)) == 1
            )
            if node.is_op("Mul") and facts.types.dtype(value) in dtypes.FLOATS:
                yield node, position, off
            elif (
                (is_complement or (node.is_op("Cast", *MOVING_OPS) and position == 0))
                and (output := node.output())
                and output not in seen
            ):
                seen.add(output)
                pending.append((output, 1 - off if is_complement else off))


def _only_through(facts: Facts, data: Value, gates: dict[Node, int]) -> list[Node]:
    """The gates that the input reaches, if it has no other way to an output."""
    pending, seen = [data], {data}
    reached: dict[Node, None] = {}
    while pending and gates:
        value = pending.pop()
        if facts.flow.is_returned(value):
            return []
        for node, position in facts.flow.uses(value):
            if gates.get(node) == 1 - position:
                reached[node] = None
            elif not node.is_op("Shape", "Size", "Where"):
                pending += [output for output in node.outputs if output and output not in seen]
                seen.update(pending[-len(node.outputs) :])
    return list(reached)


RULE = Rule(
    "NUM001",
    "nan-through-gate",
    Severity.WARNING,
    EXPLANATION,
    check,
    fixers=(guard_values.FIXER,),
    is_universal=True,
    vagueness=2,
)
