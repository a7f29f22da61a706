"""The fixer rewrite-for-kernel."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from onnxlint.facts import Facts, dtypes
from onnxlint.facts.operands import scales_of
from onnxlint.fixers import Bound, BuiltInFixer, Repair, safe_if
from onnxlint.fixers.building import Builder
from onnxlint.model.edit import Editor
from onnxlint.model.graph import Node

_EXPLANATION = """\
Compute the same thing in a way that the CPU kernel accepts, and gets right.

A pool's large padding becomes a Pad before it, a batch-first recurrent op gets Transposes, and a node
runs at a rank that its kernel takes. A node that its kernel miscomputes is built from others: a wide Pad from
a Gather, an int64 Min from Less and Where, a ScatterND from ScatterElements. Where the node contradicts
itself and one reading must be chosen, or an integer result may round the other way, the repair needs
`--unsafe-fixes`.

Precondition: the node has one meaning in the standard, and its rank follows from the model's inputs. Mod gets
`fmod=1` safely where both operands are proven not to be negative. Each form in `fixers/kernel_forms/` states
its own.
"""
FIXER = BuiltInFixer("rewrite-for-kernel", _EXPLANATION)


def _setting(node: Node, name: str, value: object, condition: str | None = None) -> Repair:
    """With a condition, it is unsafe."""
    summary = f"drop {name} from {node}" if value is None else f"set {name}={value} on {node}"
    return Repair(
        FIXER,
        f"{summary}, if {condition}" if condition else summary,
        lambda editor: editor.set_attribute(node, name, value),
        [node],
        safe_if(not condition),
        bound=Bound() if condition else None,
    )


def rename_choice(node: Node, name: str, choices: Sequence[str]) -> Repair | None:
    given = str(node.attribute(name)).lower()
    same = (given, given.removeprefix("bi"), given.removeprefix("tri"), f"bi{given}", f"{given}_upper")
    choice = next((choice for choice in choices if choice.lower() in same), None)
    if choice is None:
        return None
    if given == "same":
        # No bound, as nothing computes the original: the reference evaluator just ignores the word.
        return replace(_setting(node, name, choice, "odd padding belongs at the end"), bound=None)
    return _setting(node, name, choice, None)


def drop_second_padding(facts: Facts, node: Node) -> Repair:
    if any(node.attribute("pads")):
        return _setting(node, "auto_pad", None, "its pads are what was meant")
    return _drop_pads(node)


def _drop_pads(node: Node) -> Repair:
    do_agree = node.attribute("auto_pad") == "VALID" and not any(node.attribute("pads"))
    return _setting(node, "pads", None, None if do_agree else "its auto_pad is what was meant")


def drop_idle(node: Node, name: str) -> Repair:
    """For an attribute that has no effect in the node's mode."""
    return _setting(node, name, None)


def set_fmod(facts: Facts, node: Node) -> Repair:
    is_proven = all(facts.ranges.of(value).low >= 0 for value in node.inputs)
    return _setting(node, "fmod", 1, None if is_proven else "its operands have the same sign")


def pad_before(facts: Facts, node: Node) -> Repair | None:
    dtype, pads = facts.types.dtype(node.input(0)) or "", node.attribute("pads")
    counts_pads = node.op_type != "AveragePool" or node.attribute("count_include_pad", 0)
    if not pads:
        return None
    if node.attribute("auto_pad", "") not in ("NOTSET", ""):
        return _drop_pads(node)
    if dtype not in dtypes.BY_WIDTH or not counts_pads or node.output(1) or node.attribute("ceil_mode", 0):
        return None
    lowest = dtypes.INTEGERS[dtype][0] if dtype in dtypes.INTEGERS else -np.inf
    half = len(pads) // 2

    def apply(editor: Editor) -> None:
        fill = dtypes.convert(np.array(lowest if node.op_type == "MaxPool" else 0), dtype)
        padded = Builder(editor, node).pad(
            node.proto.input[0], [0, 0, *pads[:half], 0, 0, *pads[half:]], fill
        )
        editor.set_input(node, 0, padded)
        editor.set_attribute(node, "pads", None)

    return Repair(FIXER, f"pad before {node}, not in it", apply, [node])


def at_rank_4(facts: Facts, node: Node) -> Repair | None:
    rank = len(facts.shapes.of(node.input(0)) or ())

    def apply(editor: Editor) -> None:
        build, axes = Builder(editor, node), list(range(rank, 4))
        editor.set_input(node, 0, build.unsqueeze(node.proto.input[0], axes))
        build.after(0, lambda result: build.squeeze(result, axes))

    return Repair(FIXER, f"run {node} at rank 4", apply, [node]) if 2 <= rank < 4 else None


def resize_at_rank_5(facts: Facts, node: Node) -> Repair | None:
    """The kernel scales the last three of five dims."""
    rank = len(facts.shapes.of(node.input(0)) or ())
    scaled = {axis for axis, scale in enumerate(scales_of(facts, node) or ()) if scale != 1}
    if (
        node.opset < 11
        or node.attribute("mode") == "cubic"
        or "axes" in node.attributes
        or node.attribute("keep_aspect_ratio_policy", "stretch") != "stretch"
        or node.attribute("coordinate_transformation_mode") == "tf_crop_and_resize"
    ):
        return None
    if not 0 < rank < 5 or min(scaled, default=rank) < rank - 3:
        return None
    has_sizes = node.input(3) is not None and facts.shapes.static(node.input(3)) != (0,)

    def apply(editor: Editor) -> None:
        build, axes = Builder(editor, node), list(range(5 - rank))
        editor.set_input(node, 0, build.unsqueeze(node.proto.input[0], axes))
        position, dtype = (3, np.int64) if has_sizes else (2, np.float32)
        ones = build.constant(np.ones(len(axes), dtype))
        editor.set_input(node, position, build.op("Concat", ones, node.proto.input[position], axis=0))
        build.after(0, lambda result: build.squeeze(result, axes))

    return Repair(FIXER, f"run {node} at rank 5", apply, [node])


def time_major(facts: Facts, node: Node) -> Repair:
    def apply(editor: Editor) -> None:
        build = Builder(editor, node)
        for position in (position for position in (0, 5, 6) if node.input(position)):
            editor.set_input(
                node, position, build.op("Transpose", node.proto.input[position], perm=[1, 0, 2])
            )
        for position in (position for position in range(3) if node.output(position)):
            perm = [1, 0, 2] if position else [2, 0, 1, 3]
            build.after(position, lambda result: build.op("Transpose", result, perm=perm))  # noqa: B023
        editor.set_attribute(node, "layout", None)

    return Repair(FIXER, f"run {node} with time first, between Transposes", apply, [node])
