"""Repairs that can be tried again and again on copies of one model, and the fewest of them that work."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass

from onnx import helper

from onnxlint.facts import Facts
from onnxlint.fixers import NodeRewrite, Repair
from onnxlint.fixers.applying import apply_repairs
from onnxlint.model.functions import import_standard_ops
from onnxlint.model.graph import Node, Value, opsets_of
from onnxlint.model.model import Model

_MOST_TRIALS = 32  # for each of the two passes of `fewest`


@dataclass(frozen=True, eq=False)
class Edit:
    node: Node
    rewrite: NodeRewrite
    """Makes the repair for the same node of a copy."""
    repair: Repair
    """For the model itself; it describes the edit, and is never applied."""
    pattern: Hashable
    """Equal for the repeats of one place."""


def edited(facts: Facts, edits: Sequence[Edit]) -> Model:
    """A copy of the model, in which each call must have a function of its own."""
    copy = Facts(facts.model.copy())
    twin = dict(zip(facts.nodes, copy.nodes, strict=True))
    repairs = []
    for edit in edits:
        repair = edit.rewrite(copy, twin[edit.node])
        assert repair is not None  # it applied to the same node of an equal model
        repairs.append(repair)
    apply_repairs(copy.model, repairs)
    imports = copy.model.proto.opset_import
    if "" not in opsets_of(imports):
        imports.append(helper.make_opsetid("", copy.graph.opsets[""]))
    import_standard_ops(copy.model)
    return copy.model


def outline(facts: Facts, node: Node | None) -> Hashable:
    """What an optimizer or a kernel may go by, without names, weights and the sizes of the data."""
    if node is None:
        return None
    attributes = tuple(
        attribute.SerializeToString()
        for _, attribute in sorted(node.attributes.items())
        if not (attribute.HasField("g") or attribute.HasField("t"))
    )
    return node.domain, node.op_type, attributes, tuple(_operand(facts, value) for value in node.inputs)


def _operand(facts: Facts, value: Value | None) -> Hashable:
    shape = facts.types.shape(value)
    rank = None if shape is None else len(shape)
    return facts.types.dtype(value), rank, facts.constants.tensor(value) is not None


def fewest(
    edits: Sequence[Edit], works: Callable[[Sequence[Edit]], bool], is_shown: Callable[[Edit], bool]
) -> list[Edit]:
    """Drop whole patterns, and then single repeats. `edits` work, and the likeliest come first.

    `is_shown` says whether a trial would fail without an edit that is needed. The other repeats of a
    needed pattern stay, since other inputs may show the fault there.
    """
    patterns: dict[Hashable, list[Edit]] = {}
    for edit in edits:
        patterns.setdefault(edit.pattern, []).append(edit)
    needed = _without_needless(list(patterns.values()), [], works)
    singles = [[edit] for edit in needed if is_shown(edit)]
    if len({edit.pattern for edit in needed}) == len(needed):
        return needed
    return _without_needless(singles, [edit for edit in needed if not is_shown(edit)], works)


def _without_needless(
    groups: list[list[Edit]], kept: list[Edit], works: Callable[[Sequence[Edit]], bool]
) -> list[Edit]:
    """Drop runs of groups from the end, and halve their length, until the trials are used up."""

    def joined(some: list[list[Edit]]) -> list[Edit]:
        return [*(edit for group in some for edit in group), *kept]

    length, trials = len(groups), 0
    while length > 1:
        length = (length + 1) // 2
        end = len(groups)
        while end > 0 and trials < _MOST_TRIALS:
            rest = groups[: max(end - length, 0)] + groups[end:]
            if rest:
                trials += 1
                if works(joined(rest)):
                    groups = rest
            end -= length
        length = min(length, len(groups))
    return joined(groups)
