"""Models that the API receives as objects, and the way back to the same kind of object."""

import sys
from os import PathLike
from pathlib import Path
from typing import Any

from onnx import GraphProto, ModelProto

from onnxlint.errors import ModelError, UsageError
from onnxlint.model import tensors
from onnxlint.model.model import Model
from onnxlint.model.read import read_model, require_graph


def to_model(source: Any) -> Model:
    """Read a path, or take a model object of another library. The source is never changed."""
    if _is_instance(source, "torch.onnx", "ONNXProgram"):
        return to_model(source.model)
    if isinstance(source, str | PathLike):
        return read_model(Path(source))
    if isinstance(source, ModelProto):
        require_graph(source)
        return Model(source)
    if _is_instance(source, "onnx_ir", "Model"):
        return _from_ir(source)
    if _is_instance(source, "onnx_graphsurgeon", "Graph"):
        return _from_graphsurgeon(source)
    hint = "; torch.onnx.export returns its model only with dynamo=True" if source is None else ""
    raise UsageError(
        "expected a path, an onnx.ModelProto, an onnx_ir.Model, a graphsurgeon Graph or torch's ONNXProgram, "
        f"not {type(source).__name__}{hint}"
    )


def like(source: Any, model: Model) -> Any:
    """`model` as the same kind of object as `source`."""
    if _is_instance(source, "torch.onnx", "ONNXProgram"):
        return type(source)(like(source.model, model), source.exported_program)
    if _is_instance(source, "onnx_ir", "Model"):
        import onnx_ir as ir

        converted = ir.from_proto(tensors.whole(model).proto)
        ir.external_data.set_base_dir(converted.graph, model.folder)
        return converted
    if _is_instance(source, "onnx_graphsurgeon", "Graph"):
        import onnx_graphsurgeon as gs

        return gs.import_onnx(tensors.whole(model).proto)
    return tensors.whole(model).proto


def restore_annotations(proto: ModelProto, original: ModelProto) -> None:
    """Put back the metadata and doc strings that another tool dropped, and drop what it added."""
    for name in ("producer_name", "producer_version", "domain", "model_version", "doc_string"):
        proto.ClearField(name)
        if original.HasField(name):
            setattr(proto, name, getattr(original, name))
    _copy_notes(proto, original)
    _restore_graph(proto.graph, original.graph)


def _restore_graph(graph: GraphProto, original: GraphProto) -> None:
    graph.name = original.name
    _copy_notes(graph, original)
    for field in ("input", "output", "value_info", "initializer", "node"):
        by_name = {item.name: item for item in getattr(original, field) if item.name}
        for item in getattr(graph, field):
            if item.name in by_name:
                _copy_notes(item, by_name[item.name])


def _copy_notes(message: Any, original: Any) -> None:
    if original.doc_string:
        message.doc_string = original.doc_string
    del message.metadata_props[:]
    message.metadata_props.extend(original.metadata_props)


def _is_instance(source: object, module: str, class_name: str) -> bool:
    # Whoever holds such an object has imported its module; others need not pay for the import.
    return module in sys.modules and isinstance(source, getattr(sys.modules[module], class_name))


def _from_ir(source: Any) -> Model:
    import onnx_ir as ir

    stored = (value.const_value for graph in source.graphs() for value in graph.initializers.values())
    folders = {Path(tensor.base_dir) for tensor in stored if isinstance(tensor, ir.ExternalTensor)}
    if len(folders) > 1:
        raise ModelError("the model's external tensors lie in several folders; save it in one first")
    return Model(ir.to_proto(source), folder=folders.pop() if folders else Path())


def _from_graphsurgeon(source: Any) -> Model:
    import onnx_graphsurgeon as gs

    return Model(gs.export_onnx(source, do_type_check=False))
