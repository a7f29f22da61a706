"""What a third-party rule, fixer or provider is written against."""

from collections.abc import Callable
from typing import Any

from onnxlint.facts import Facts
from onnxlint.findings import Evidence, Safety, Severity
from onnxlint.fixers import Bound, Fixer, HardCase, Repair
from onnxlint.fixers.building import Builder
from onnxlint.model import tensors
from onnxlint.model.adapters import restore_annotations
from onnxlint.model.edit import Editor
from onnxlint.model.graph import Node, Value
from onnxlint.providers.interface import Provider
from onnxlint.providers.options import Option
from onnxlint.providers.refusals import Refusal, RefusalKind
from onnxlint.providers.support import Support
from onnxlint.releases import Release
from onnxlint.rules import Problem, Rule, Subject
from onnxlint.runtime.packages import Package
from onnxlint.runtime.setup import Library, SessionSetup
from onnxlint.target import Target

__all__ = [
    "Bound",
    "Builder",
    "Editor",
    "Evidence",
    "Facts",
    "Fixer",
    "HardCase",
    "Library",
    "Node",
    "Option",
    "Package",
    "Problem",
    "Provider",
    "Refusal",
    "RefusalKind",
    "Release",
    "Repair",
    "Rule",
    "Safety",
    "SessionSetup",
    "Severity",
    "Subject",
    "Support",
    "Target",
    "Value",
    "with_graphsurgeon",
]


def with_graphsurgeon(rewrite: Callable[[Any], object]) -> Callable[[Editor], None]:
    """The `apply` of a Repair without `nodes`, from a function that changes a graphsurgeon Graph in place.

    The metadata, doc strings and versions that graphsurgeon's export drops are put back.
    """

    def apply(editor: Editor) -> None:
        import onnx_graphsurgeon as gs

        original = tensors.whole(editor.model).proto
        graph = gs.import_onnx(original)
        rewrite(graph)
        result = gs.export_onnx(graph.toposort(), do_type_check=False)
        result.ir_version = original.ir_version
        restore_annotations(result, original)
        editor.model.proto.CopyFrom(result)

    return apply
