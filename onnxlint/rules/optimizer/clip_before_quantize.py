from collections.abc import Iterator

import numpy as np

from onnxlint.facts import Facts
from onnxlint.fixers import Repair, block_fusion
from onnxlint.model.graph import Node, Use
from onnxlint.releases import span
from onnxlint.rules import Subject
from onnxlint.rules.explanation import explain
from onnxlint.rules.optimizer.bug import Bug, rule
from onnxlint.rules.optimizer.clamps import clip_bound, is_redundant, quantize_after, quantize_rewrites_level
from onnxlint.rules.optimizer.readers import flow_at_fusion

EXPLANATION = explain(
    finds="""
    The optimizer fails on a Clip before a QuantizeLinear, which it tries to drop as redundant.
    """,
    why="""
    - It throws on a zero point that is no 8-bit or 16-bit integer.
    - Before 1.24 it cannot drop a Clip whose data is an input of the graph.
    - From 1.24 it reads bounds through DequantizeLinear. It crashes on one without a zero point, and where
      that bound is the only computed input, it passes on the bound in place of the data.
    """,
    fix_safety="""
    Safe. `fix` puts a node that only copies between the Clip and the QuantizeLinear. Bounds that come through
    DequantizeLinear become plain constants. By hand, create the session with the `disabled_optimizers` that
    the finding names.
    """,
)

_OPTIMIZERS = ("ClipQuantRewrite",)
_READ = ("int8", "uint8", "int16", "uint16")


def find(subject: Subject) -> Iterator[Bug]:
    facts, flow, level = subject.facts, flow_at_fusion(subject), quantize_rewrites_level(subject)
    for clip in facts.nodes_of("Clip"):
        use = quantize_after(subject, clip)
        stored = {at: node for at in (1, 2) if (node := flow.producer(clip.input(at), "DequantizeLinear"))}
        computed = [value for value in clip.inputs if flow.has_edge(clip, value)]
        is_removable = use is not None and (len(computed) == 1 or not (computed or stored))
        # The lower bound is read first, and only a constant one lets it go on to the upper.
        reached = [node for at, node in stored.items() if at == 1 or clip_bound(facts, clip, 1) is not None]
        if bare := next((node for node in reached if node.input(2) is None), None):
            conv = flow.producer(clip.input(0), "Conv")
            is_fused = conv is not None and flow.sole_use(conv.output()) is not None
            if is_fused or is_removable:
                names = (
                    ("ConvActivationFusion", "NchwcTransformer", "ConvAddActivationFusion")
                    if is_fused
                    else _OPTIMIZERS
                )
                because = f"its bound comes from {bare}, which has no zero point to read"
                yield Bug(clip, "crash", because, _fold_bounds(facts, clip, stored), names, level, span(24))
            continue
        low, high = clip_bound(facts, clip, 1), clip_bound(facts, clip, 2)
        if use is None or low is None or high is None or not is_removable:
            continue
        scale, zero = flow.constant(use.node.input(1)), flow.constant(use.node.input(2))
        if scale is None or zero is None or scale.ndim or zero.ndim or scale.dtype != np.float32:
            continue
        dtype, repair = facts.types.dtype(use.node.input(2)) or "", block_fusion.barrier(facts, use)
        if dtype not in _READ:
            because = f"testing whether {use.node} makes it redundant cannot read a {dtype} zero point"
            yield Bug(clip, "load", because, repair, _OPTIMIZERS, level, span(24) if stored else span())
            continue
        if not is_redundant(low, high, float(scale), int(zero), dtype) or flow.has_edge(clip, clip.input(0)):
            continue
        if stored:
            because = f"it is dropped as redundant, and {use.node} gets its bound in place of its data"
            yield Bug(clip, "wrong", because, _fold_bounds(facts, clip, stored), _OPTIMIZERS, level, span(24))
        elif len(clip.inputs) > 1 and not flow.is_constant(clip.input(0)):
            because = f"{use.node} makes it redundant, and it cannot be dropped as its data is a graph input"
            yield Bug(clip, "load", because, repair, _OPTIMIZERS, level, span(fixed=24))


def _fold_bounds(facts: Facts, clip: Node, stored: dict[int, Node]) -> Repair:
    arrays = {
        at: array
        for at, node in stored.items()
        if (array := block_fusion.dequantized(facts, node)) is not None
    }
    if len(arrays) < len(stored):
        return block_fusion.barrier(facts, Use(clip, next(at for at in stored if at not in arrays)))
    return block_fusion.with_constants(clip, arrays, f"give {clip} its bounds as plain constants")


RULE = rule("OPT003", "clip-before-quantize", EXPLANATION, find)
