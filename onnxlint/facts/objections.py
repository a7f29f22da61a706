"""What shape inference objects to when ONNX Runtime loads a model."""

import re
from collections.abc import Iterator

from onnxlint.facts import Facts
from onnxlint.model.graph import Node
from onnxlint.releases import Release
from onnxlint.text import listing

_LENIENT_IN_ORT = ("STFT", "DFT", "GroupNormalization", "MeanVarianceNormalization")
_OBJECTION = re.compile(r"\[(?:Shape|Type)InferenceError\] (.*)", re.DOTALL)
_ABOUT_TYPES = re.compile(
    r"typestr|unsupported type|[Ee]lem(ent)?.type|expected to have .*type|Data of TensorProto|Data size"
)
_NEGATIVE_PADS_REFUSED_SINCE = 28


def objections(facts: Facts, release: Release) -> Iterator[tuple[Node, str]]:
    """Those about element types are left to the rules for types."""
    for node, error in facts.types.errors.items():
        objection = _OBJECTION.match(error)
        if (
            objection
            and not _ABOUT_TYPES.search(objection[1])
            and not _is_let_pass(facts, node, error, release)
        ):
            shapes = listing(_believed(facts, node))
            yield node, f"{' '.join(objection[1].split())[:200].rstrip('.')}; its inputs are {shapes}"


def _believed(facts: Facts, node: Node) -> Iterator[str]:
    """Where nothing is proven, inference goes by what is declared."""
    for value in filter(None, node.inputs):
        declared = facts.types.shape(value)
        if facts.shapes.of(value) is None and declared is not None:
            yield f"[{', '.join('?' if size is None else str(size) for size in declared)}]"
        else:
            yield facts.shapes.describe(value)


def _is_let_pass(facts: Facts, node: Node, error: str, release: Release) -> bool:
    """onnx's own inference is newer and stricter than the one that ONNX Runtime was built with."""
    if "pads must not contain negative" in error:
        return release.minor < _NEGATIVE_PADS_REFUSED_SINCE
    if node.is_op("TopK") and "positive" in error:
        return facts.flow.scalar(node.input(1)) == 0
    return node.is_op(*_LENIENT_IN_ORT)
