"""When the optimizer drops a Relu or Clip before a QuantizeLinear."""

import numpy as np

from onnxlint.facts import Facts, dtypes
from onnxlint.fixers import block_fusion
from onnxlint.model.graph import Node, Use
from onnxlint.rules import Subject
from onnxlint.rules.optimizer.readers import early_sole_use, flow_at_fusion
from onnxlint.target import OptLevel


def quantize_rewrites_level(subject: Subject) -> OptLevel:
    return "basic" if subject.target.release.minor < 19 else "extended"


def quantize_after(subject: Subject, node: Node) -> Use | None:
    if quantize_rewrites_level(subject) == "basic":
        return early_sole_use(subject, node.output(), "QuantizeLinear")
    return flow_at_fusion(subject).sole_use(node.output(), "QuantizeLinear")


def clip_bound(facts: Facts, clip: Node, position: int) -> float | None:
    value = clip.input(position)
    if value is None:
        return float(clip.attribute("min", -np.inf) if position == 1 else clip.attribute("max", np.inf))
    if node := facts.flow.producer(value, "DequantizeLinear"):
        array = block_fusion.dequantized(facts, node)
        return float(array.item()) if array is not None and array.size == 1 else None
    return facts.flow.scalar(value) if facts.types.dtype(value) in ("float", "float16") else None


def is_redundant(low: float, high: float, scale: float, zero: float, dtype: str) -> bool:
    """Whether quantizing to this integer type clamps at least as much as these bounds do."""
    lowest, highest = (scale * (end - zero) for end in dtypes.INTEGERS[dtype])
    return low <= lowest + 1e-7 and high >= highest - 1e-7


def past_redundant_clamp(subject: Subject, node: Node) -> Node:
    """The QuantizeLinear after a Relu or Clip, if that clamps as much and so replaces it."""
    facts, flow = subject.facts, subject.facts.flow
    use = quantize_after(subject, node) if node.is_op("Relu", "Clip") else None
    if use is None:
        return node
    scale, zero = flow.scalar(use.node.input(1)), flow.scalar(use.node.input(2))
    dtype = facts.types.dtype(use.node.output()) or ""
    low, high = (0, np.inf) if node.is_op("Relu") else (clip_bound(facts, node, at) for at in (1, 2))
    if scale is None or zero is None or dtype not in dtypes.INTEGERS or low is None or high is None:
        return node
    return use.node if is_redundant(low, high, scale, zero, dtype) else node
