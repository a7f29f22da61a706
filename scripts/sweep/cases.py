"""Turn a generator and its choices into a model with inputs."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from random import Random

import numpy as np
from onnx import ModelProto, NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper

from onnxlint.facts import dtypes
from onnxlint.model.tensors import Array

from .builder import TYPES, Builder, Tensor
from .choices import Unfit

_DECLARATIONS = ("static", "batch", "named by size", "named", "unnamed", "no rank")
_SCOPES = ("graph", "branch", "constant branch", "branch with weights", "end in branch", "function")


@dataclass(frozen=True)
class Generator:
    name: str
    build: Callable[[Builder], object]
    weight: int
    """How often it is drawn: more for what is common in real exports, or has many forms."""
    is_pattern: bool
    """A pattern is held against the unoptimized graph, and a single op against onnx's reference."""


@dataclass(frozen=True)
class Case:
    generator: Generator
    choices: dict[str, str]
    model: ModelProto
    feeds: dict[str, Array]
    opset: int
    tolerance: float
    slack: float


def make_case(generator: Generator, source: Random | Mapping[str, str]) -> Case:
    """Raises Unfit where the choices make no valid graph."""
    g = Builder(source, is_pattern=generator.is_pattern)
    generator.build(g)
    if not g.nodes:
        raise Unfit("there is no node")
    last = g.tensors[g.nodes[-1].output[0]]
    # Most fusions leave a graph output alone. A Shape is folded from what inference says.
    endings = ("reader", "output", "Shape") if g.is_pattern else ("output", "Shape")
    ending = g.pick("ending", endings, 0.3)
    if ending != "output":
        g.read(last)
    if ending == "Shape":
        g.plain("Shape", last)
    model = _model(g)
    is_half = any(tensor.dtype == "float16" for tensor in g.tensors.values())
    return Case(generator, g.made, model, g.feeds, g.opset, 3e-2 if is_half else 1e-3, g.slack)


def _model(g: Builder) -> ModelProto:
    read = {name for node in g.nodes for name in node.input}
    made = [name for node in g.nodes for name in node.output]
    outputs = [g.tensors[name] for name in made if name not in read or name in g.outputs]
    if any(output.dtype not in TYPES for output in outputs):
        raise Unfit("numpy cannot hold an output")
    weights = [numpy_helper.from_array(array, name) for name, array in g.initializers.items()]
    imports = [helper.make_opsetid("", g.opset)]
    ir_version = max(helper.find_min_ir_version_for(imports), 8)
    nodes, functions = g.nodes, []

    # The reference gives the results of a Loop the wrong shape, so only patterns get one.
    scope = g.pick("scope", (*_SCOPES, "loop"), 0.15) if g.is_pattern else g.pick("scope", _SCOPES, 0.04)
    if scope == "branch":
        nodes = [_branch(g, nodes, outputs, [])]
    elif scope == "constant branch":
        nodes = [_branch(g, nodes, outputs, [])]
        flag = nodes[0].input[0]
        weights.append(numpy_helper.from_array(g.feeds.pop(flag), flag))
    elif scope == "branch with weights":
        inner = [weight for weight in weights if weight.name not in g.feeds]
        weights = [weight for weight in weights if weight.name in g.feeds]
        nodes = [_branch(g, nodes, outputs, inner)]
    elif scope == "end in branch":
        cut = g.pick("size of the outer part", range(len(nodes)))
        nodes = [*nodes[:cut], _branch(g, nodes[cut:], outputs, [])]
    elif scope == "loop":
        nodes = [_loop(g, outputs)]
    elif scope == "function":
        formals, results = list(g.feeds | g.initializers), [output.name for output in outputs]
        functions = [helper.make_function("local", "body", formals, results, nodes, imports)]
        nodes = [helper.make_node("body", formals, [f"{name}_out" for name in results], domain="local")]
        imports.append(helper.make_opsetid("local", 1))

    made = [name for node in nodes for name in node.output]
    infos = [_untyped(output, "" if output.name in made else "_out") for output in outputs]
    declaration = g.pick("input dims", _DECLARATIONS, 0.35)
    inputs = [_declared(g, g.tensors[name], declaration) for name in g.feeds]
    graph = helper.make_graph(nodes, "sweep", inputs, infos, weights)
    return helper.make_model(graph, opset_imports=imports, ir_version=ir_version, functions=functions)


def _declared(g: Builder, tensor: Tensor, declaration: str) -> ValueInfoProto:
    dims: list[int | str | None] | None = list(tensor.shape)
    if tensor.name in g.initializers or not tensor.rank:
        pass
    elif declaration == "batch" and tensor.name == "x":
        dims = ["batch", *tensor.shape[1:]]
    elif declaration == "named by size":
        dims = [f"d{size}" for size in tensor.shape]
    elif declaration == "named":
        dims = [f"{tensor.name}_{axis}" for axis in range(tensor.rank)]
    elif declaration == "unnamed":
        dims = [None] * tensor.rank
    elif declaration == "no rank":
        dims = None
    return helper.make_tensor_value_info(tensor.name, dtypes.number_of(tensor.dtype), dims)


def _untyped(tensor: Tensor, suffix: str = "") -> ValueInfoProto:
    return helper.make_tensor_value_info(tensor.name + suffix, dtypes.number_of(tensor.dtype), None)


def _branch(
    g: Builder, nodes: Sequence[NodeProto], outputs: Sequence[Tensor], weights: Sequence[TensorProto]
) -> NodeProto:
    made = {name for node in nodes for name in node.output}
    inner = [output for output in outputs if output.name in made]
    branch = helper.make_graph(nodes, "branch", [], [_untyped(output) for output in inner], weights)
    flag = g.fed("is_taken", np.array(True))
    results = [f"{output.name}_out" for output in inner]
    return helper.make_node("If", [flag.name], results, "If", then_branch=branch, else_branch=branch)


def _loop(g: Builder, outputs: Sequence[Tensor]) -> NodeProto:
    if g.opset < 11:
        raise Unfit("an early Loop needs a carried value")
    step = helper.make_tensor_value_info("step", TensorProto.INT64, [])
    going, goes_on = (helper.make_tensor_value_info(n, TensorProto.BOOL, []) for n in ("going", "goes_on"))
    nodes = [*g.nodes, helper.make_node("Identity", ["going"], ["goes_on"])]
    body = helper.make_graph(nodes, "body", [step, going], [goes_on, *map(_untyped, outputs)])
    inputs = [g.fed("steps", np.array(2, np.int64)).name, g.fed("starts", np.array(True)).name]
    return helper.make_node("Loop", inputs, [f"{output.name}_out" for output in outputs], "Loop", body=body)
