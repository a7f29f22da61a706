"""Forms that only change the type in which a node computes."""

from onnxlint.facts import Facts
from onnxlint.facts.kernels import Binding
from onnxlint.fixers import Repair, cast_around
from onnxlint.fixers.kernel_forms.offers import offer
from onnxlint.model.graph import Node


@offer("LSTM", "GRU", "ScatterElements", "ScatterND", "LayerNormalization")
def in_float(facts: Facts, node: Node) -> Repair | None:
    def is_all_float(bound: Binding) -> bool:
        return "float" in bound.values() and {"double", "float16", "bfloat16"}.isdisjoint(bound.values())

    return cast_around.retype(facts, node, is_all_float)
