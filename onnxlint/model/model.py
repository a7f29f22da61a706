"""A model in memory, with the places where its weights lie."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from numpy.typing import NDArray
from onnx import FunctionProto, GraphProto, ModelProto, NodeProto, TensorProto

Body = GraphProto | FunctionProto


@dataclass(frozen=True, eq=False)
class Model:
    proto: ModelProto
    path: Path | None = None
    """The file that was read, which still holds the large tensors."""
    folder: Path = Path()
    """Where external data is looked for."""
    read_already: dict[Hashable, NDArray[Any] | None] = field(default_factory=dict, repr=False)
    """Small constants that lie in a file. Copies of the model share them."""

    def copy(self) -> "Model":
        proto = ModelProto()
        proto.CopyFrom(self.proto)
        return replace(self, proto=proto)


def subgraphs(node: NodeProto) -> Iterator[GraphProto]:
    for attribute in node.attribute[:]:
        if attribute.HasField("g"):
            yield attribute.g
        yield from attribute.graphs[:]


def nested(body: Body) -> Iterator[Body]:
    """`body` and every graph inside it."""
    yield body
    for node in body.node:
        if node.attribute:
            for graph in subgraphs(node):
                yield from nested(graph)


def bodies(proto: ModelProto) -> Iterator[Body]:
    """The main graph, the local functions and every graph inside them."""
    yield from nested(proto.graph)
    for function in proto.functions:
        yield from nested(function)


def all_nodes(proto: ModelProto) -> Iterator[NodeProto]:
    for body in bodies(proto):
        yield from body.node


def all_tensors(proto: ModelProto) -> Iterator[TensorProto]:
    yield from _tensors_in(proto.graph)
    for function in proto.functions:
        yield from _tensors_in(function)


def _tensors_in(body: Body) -> Iterator[TensorProto]:
    if isinstance(body, GraphProto):
        yield from body.initializer
        for sparse in body.sparse_initializer:
            yield from (sparse.values, sparse.indices)
    inner: list[GraphProto] = []
    for node in body.node:
        for attribute in node.attribute[:]:
            if attribute.HasField("t"):
                yield attribute.t
            yield from attribute.tensors[:]
            if attribute.HasField("g"):
                inner.append(attribute.g)
            inner += attribute.graphs[:]
    for graph in inner:
        yield from _tensors_in(graph)
