"""The graph that a release's optimizer makes of a model, with the shapes that the release inferred."""

import math
import tempfile
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

from onnx import GraphProto, TensorProto, helper

from onnxlint.facts.constants import SMALL
from onnxlint.model import tensors
from onnxlint.model.edit import remove_where
from onnxlint.model.graph import opsets_of
from onnxlint.model.model import Model, all_tensors, nested
from onnxlint.model.read import read_model
from onnxlint.model.save import draft, require_apart, scratch_beside, write_whole
from onnxlint.model.wire import INLINE
from onnxlint.runtime.runtimes import Runtimes
from onnxlint.runtime.session import SessionResult, run_session
from onnxlint.runtime.staging import write_copy
from onnxlint.target import Target

_DATA_SETTING = "session.optimized_model_external_initializers_file_name"
_BAIT = "onnxlint-bait"


def optimized_graph(runtimes: Runtimes, model: Model, target: Target) -> Model | SessionResult:
    """The graph after the target's optimization level on the CPU, or how the session failed.

    It is for analysis: large weights that the optimizer made keep only their type and shape.
    """
    with tempfile.TemporaryDirectory(prefix="onnxlint-") as scratch:
        path = Path(scratch, "optimized.onnx")
        config = {"session.disable_prepacking": "1"}  # it would read every weight
        result = run_session(
            runtimes, _asking_for_shapes(model), target.on_cpu(), config=config, save_as=path
        )
        return _detached(read_model(path), model) if result.ok else result


def save_optimized(runtimes: Runtimes, model: Model, target: Target, output: Path) -> SessionResult:
    """Write the graph that the target runs, with all its weights, and only if that succeeds."""
    require_apart([output], model)
    with scratch_beside(output) as scratch:
        source = write_copy(model, scratch / "source")
        has_data = bool(tensors.data_locations(read_model(source)))
        data = {_DATA_SETTING: f"{output.name}.data"} if has_data else {}
        # The suffix .ort makes ONNX Runtime write its own format, which holds the weights.
        path = scratch / ("saved.ort" if output.suffix.lower() == ".ort" else "saved.onnx")
        result = run_session(runtimes, source, target, config=data, save_as=path)
        if result.ok and path.suffix == ".ort":
            write_whole(output, path.read_bytes())
        elif result.ok:
            saved = read_model(path)
            with draft(saved, output, saved) as written:
                written.publish()
            if written.note:
                runtimes.notify(written.note)
    return result


def _asking_for_shapes(model: Model) -> Model:
    """ONNX Runtime saves its inferred type for every tensor that has an annotation, even an empty one."""
    copy = model.copy()
    for number, graph in enumerate(list(nested(copy.proto.graph))):
        assert isinstance(graph, GraphProto)
        annotated = {info.name for info in (*graph.value_info, *graph.output)} | {""}
        for node in graph.node:
            for name in node.output:
                if name not in annotated and node.op_type != "Constant":
                    graph.value_info.add(name=name)
        # It saves a graph that it has not changed exactly as it came, so give it a Cast to remove.
        if opsets_of(copy.proto.opset_import).get("", 0) >= 6:
            zero = helper.make_tensor("zero", TensorProto.FLOAT, [], [0])
            names = [f"{_BAIT}-{number}-{step}" for step in range(3)]
            graph.node.append(helper.make_node("Constant", [], names[:1], value=zero))
            for source, result in pairwise(names):
                graph.node.append(helper.make_node("Cast", [source], [result], to=TensorProto.FLOAT))
    return copy


def _detached(optimized: Model, original: Model) -> Model:
    """Remove what was added to ask for shapes, and every reference to the temporary file."""
    for graph in nested(optimized.proto.graph):
        assert isinstance(graph, GraphProto)
        remove_where(graph.node, lambda node: any(name.startswith(_BAIT) for name in node.output))
        remove_where(graph.initializer, lambda tensor: tensor.name.startswith(_BAIT))
        remove_where(graph.input, lambda info: info.name.startswith(_BAIT))
    stored = {tensor.name: tensor for tensor in all_tensors(original.proto) if tensor.external_data}
    for tensor in all_tensors(optimized.proto):
        if not tensor.external_data:
            continue
        if not tensors.is_external(tensor) and math.prod(tensor.dims) <= SMALL:
            tensors.embed(optimized, tensor)
        elif tensors.is_external(tensor) and tensor.name in stored:
            tensor.ClearField("external_data")
            tensor.external_data.extend(stored[tensor.name].external_data)
        else:
            tensor.ClearField("external_data")
            tensor.external_data.add(key="location", value=INLINE)
            tensor.external_data.add(key="length", value="0")
    return replace(original, proto=optimized.proto)
