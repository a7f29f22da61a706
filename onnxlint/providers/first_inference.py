"""The shapes that a provider sees where the model declares one that ONNX Runtime does not infer.

On loading, ONNX Runtime keeps only what the two have in common: a dim that differs becomes unknown, and
with another rank the whole shape does. It infers again whenever an optimizer changes the graph, and its
own shape then wins. `optimized_graph` always provokes such a change, which a real session may not have.
"""

import tempfile
from pathlib import Path

from onnx import GraphProto

from onnxlint.facts import Facts
from onnxlint.facts.types import Shape, shape_of
from onnxlint.model.model import Model, nested
from onnxlint.model.read import read_model
from onnxlint.runtime.runtimes import Runtimes
from onnxlint.runtime.session import run_session
from onnxlint.target import Target

# With a file for the weights, it saves its own state even of a graph that it has not changed.
_CONFIG = {
    "session.optimized_model_external_initializers_file_name": "weights.bin",
    "session.disable_prepacking": "1",
}


def contradicts_declarations(dump: Model, written: Facts) -> bool:
    graph = dump.proto.graph
    for info in (*graph.value_info, *graph.output):
        value = written.graph.values.get(info.name)
        if value and value.declared is not None and _differ(shape_of(value.declared), shape_of(info.type)):
            return True
    return False


def adopt_undisturbed_shapes(runtimes: Runtimes, model: Model, target: Target, dump: Model) -> None:
    """Give the main graph of `dump` the shapes of a session on `model` that nothing was added to."""
    asking = model.copy()
    for graph in nested(asking.proto.graph):
        assert isinstance(graph, GraphProto)
        annotated = {info.name for info in (*graph.value_info, *graph.output)} | {""}
        for node in graph.node:
            for name in node.output:
                if name not in annotated and node.op_type != "Constant":
                    graph.value_info.add(name=name)
    with tempfile.TemporaryDirectory(prefix="onnxlint-") as scratch:
        path = Path(scratch, "optimized.onnx")
        if not run_session(runtimes, asking, target.on_cpu(), config=_CONFIG, save_as=path).ok:
            return
        saved = read_model(path).proto.graph
    types = {info.name: info.type for info in (*saved.value_info, *saved.output)}
    for info in (*dump.proto.graph.value_info, *dump.proto.graph.output):
        if info.name in types:
            info.type.CopyFrom(types[info.name])


def _differ(declared: Shape | None, inferred: Shape | None) -> bool:
    if declared is None or inferred is None:
        return False
    if len(declared) != len(inferred):
        return True
    return any(a != b and None not in (a, b) for a, b in zip(declared, inferred, strict=True))
