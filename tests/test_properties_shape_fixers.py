"""The fixers that rest on shapes, against real ONNX Runtime."""

import math

import numpy as np
import onnx
import shaped_graphs
from hypothesis import assume, given
from hypothesis import strategies as st
from properties import SIZES, arrays, assert_same, outputs, outputs_if_accepted, repaired
from shaped_graphs import Refused, generate
from support import ops, parse

from onnxlint.facts.types import shape_of
from onnxlint.fixers import declare_rank, free_reshape, lower_rank, pin_dims, split_partition, take_branch
from onnxlint.model.dims import Pins, input_dims
from onnxlint.model.model import Model

RANDOMS = st.randoms(use_true_random=True)
TYPES = {"float32": "float", "float16": "float16", "int64": "int64", "uint8": "uint8", "bool": "bool"}


def with_stale_annotations(graph):
    """Some tensors are declared with the sizes of another run. A run that ignores them is the reference."""
    model = graph.model(graph.floats[-2:])
    wanted = outputs_if_accepted(model, graph.feeds)
    stale = onnx.ModelProto.FromString(model.SerializeToString())
    for name in graph.floats[2:-2]:
        if graph.random.random() < 0.5:
            sizes = [graph.random.choice([size, size + 1, "a"]) for size in graph.arrays[name].shape]
            stale.graph.value_info.append(shaped_graphs.info(name, graph.arrays[name], sizes))
    return stale, wanted


def assert_repair_holds(graph, original, fixed, wanted):
    """No new annotation is false, and without the old sizes the results are the same."""
    old = list(original.graph.value_info)
    for info in (*fixed.graph.value_info, *fixed.graph.output):
        if info in old:
            for dim in info.type.tensor_type.shape.dim:
                dim.Clear()
        elif info.name in graph.arrays and (shape := shape_of(info.type)) is not None:
            pairs = zip(shape, graph.arrays[info.name].shape, strict=True)
            assert all(declared in (None, size) for declared, size in pairs), info
    assert_same(outputs(fixed, graph.feeds), wanted)


@given(RANDOMS)
def test_pinning_keeps_the_results_at_the_pinned_sizes(random):
    graph = generate(random)
    model, wanted = with_stale_annotations(graph)
    sizes = {}
    for dim in input_dims(model.graph):
        fed = {graph.feeds[name].shape[axis] for name, axis in dim.axes}
        if len(fed) == 1 and 0 not in fed and random.random() < 0.8:
            sizes[dim.name] = fed.pop()
    assume(sizes)
    pinned = pin_dims.pin(Model(model), Pins(sizes))
    assert pinned.proto.graph.input != model.graph.input
    assert_repair_holds(graph, model, pinned.proto, wanted)


@given(RANDOMS)
def test_the_branch_that_is_taken_is_the_one_that_runs(random):
    graph = generate(random, [*shaped_graphs.STEPS, *[shaped_graphs.branch] * 15])
    model, wanted = with_stale_annotations(graph)
    fixed, _ = repaired(model, take_branch.known_branches)
    assume(fixed)
    assert ops(fixed).count("If") < ops(model).count("If")
    assert_repair_holds(graph, model, fixed, wanted)


@given(RANDOMS)
def test_declared_ranks_are_true(random):
    graph = generate(random)
    model, wanted = with_stale_annotations(graph)
    fixed, _ = repaired(model, lambda facts: declare_rank.declare_missing(facts, graph.arrays))
    assume(fixed)
    assert_repair_holds(graph, model, fixed, wanted)


@given(RANDOMS, st.booleans())
def test_keeping_nodes_on_the_cpu_changes_no_value(random, is_one):
    graph = generate(random)
    model, wanted = with_stale_annotations(graph)

    def choose(facts):
        nodes = [node for node in facts.graph.nodes if random.random() < 0.5]
        if is_one:
            return split_partition.keep_on_cpu(facts, random.choice(facts.graph.nodes))
        return split_partition.keep_all_on_cpu(facts, nodes, graph.arrays, "")

    fixed, _ = repaired(model, choose)
    assume(fixed and ops(fixed).count("Expand") > ops(model).count("Expand"))
    assert_repair_holds(graph, model, fixed, wanted)


@given(st.data(), st.sampled_from(list(TYPES)), st.lists(SIZES, max_size=3), st.sampled_from([9, 13, 21]))
def test_the_cut_passes_any_tensor_through(data, dtype, shape, opset):
    declared = f"{TYPES[dtype]}[{','.join('?' * len(shape))}]" if shape else TYPES[dtype]
    model = parse(f"g ({declared} x) => ({declared} y) {{ y = Identity(x) }}", opset, ir=10)
    fixed, _ = repaired(model, lambda facts: split_partition.keep_on_cpu(facts, facts.graph.nodes[0]))
    x = data.draw(arrays(dtype, tuple(shape)))
    assert "Expand" in ops(fixed)
    assert_same(outputs(fixed, {"x": x}, "ORT_ENABLE_ALL"), [x])


@given(st.data(), SIZES, st.sampled_from([11, 12, 21]), st.integers(0, 1))
def test_the_cut_after_argmax_keeps_the_indices(data, rows, opset, keepdims):
    text = f"g (float[n,5] x) => (int64[] y) {{ y = ArgMax<axis = 1, keepdims = {keepdims}>(x) }}"
    model, feeds = parse(text, opset, ir=10), {"x": data.draw(arrays("float32", (rows, 5)))}
    fixed, _ = repaired(model, lambda facts: split_partition.after_argmax(facts.graph.nodes[0]))
    assert_same(outputs(fixed, feeds), outputs_if_accepted(model, feeds))


def high_step(g, x):
    shape, random = g.arrays[x].shape, g.random
    if not shape:
        raise Refused
    kind = random.choice(
        ["Transpose", "Reshape", "binary", "Where", "Softmax", "Reduce", "Gather", "Concat", "Expand"]
    )
    other = g.constant(
        g.numbers([random.choice([1, size]) for size in shape[random.randint(0, 3) :]]), np.float32
    )
    if kind == "Transpose":
        return g.op(kind, x, perm=random.sample(range(len(shape)), len(shape)))
    if kind == "Reshape":
        return g.op(kind, x, g.constant(random.choice([[-1], [1, *shape[::-1]]])))
    if kind == "binary":
        return g.op(random.choice(["Add", "Sub", "Mul", "Div", "Max"]), *random.sample([x, other], 2))
    if kind == "Where":
        return g.op(kind, g.op("Cast", x, to=9), other, g.constant(-np.inf, np.float32))
    if kind == "Softmax":
        return g.op(kind, x, **random.choice([{}, {"axis": -1}, {"axis": g.axis(x)}]))
    if kind == "Reduce":
        options = {"keepdims": random.randint(0, 1)}
        if g.opset >= 18:
            return g.op(random.choice(["ReduceMax", "ReduceSum"]), x, g.constant([g.axis(x)]), **options)
        return g.op(random.choice(["ReduceMax", "ReduceMean"]), x, axes=[g.axis(x)], **options)
    if kind == "Gather":
        return g.op(kind, x, g.constant(random.choice([0, [-1, 0], [[0], [-1]]])), axis=g.axis(x))
    if kind == "Expand":
        return g.op(kind, x, g.constant([2, *[1] * random.randint(0, 6)]))
    return g.op(kind, x, g.op("Neg", x), axis=g.axis(x))


@given(RANDOMS)
def test_lower_ranks_give_the_same_values(random):
    graph = shaped_graphs.Graph(random)
    graph.opset = random.choice([11, 13, 18])
    x = graph.data([random.choice([1, 2, 2, 3]) for _ in range(random.choice([6, 7]))])
    for _ in range(4):
        try:
            x = high_step(graph, x)
        except Refused:
            continue
    assume(graph.nodes)
    model = graph.model(random.choice([None, [graph.nodes[-1].output[0]]]))
    fixed, _ = repaired(model, lower_rank.lower)
    assume(fixed)
    assert_same(outputs(fixed, graph.feeds), outputs(model, graph.feeds))


@given(st.data(), st.lists(st.integers(1, 4), min_size=1, max_size=4), st.integers(0, 1))
def test_a_freed_reshape_is_the_old_one_at_the_baked_size(data, shape, allowzero):
    axis, cut = (data.draw(st.integers(0, len(shape) - 1)) for _ in range(2))
    merged = [*shape[:cut], math.prod(shape[cut : cut + 2]), *shape[cut + 2 :]]
    target = list(data.draw(st.sampled_from([merged, [1, *shape], [*shape, 1], shape[::-1]])))
    at = data.draw(st.integers(0, len(target) - 1))
    target[at] = data.draw(st.sampled_from([target[at], -1, 0]))
    dims = ",".join("n" if position == axis else str(size) for position, size in enumerate(shape))
    model = parse(
        f"g (float[{dims}] x) => (float[] y) <int64[{len(target)}] to = {{{str(target)[1:-1]}}}> "
        f"{{ y = Reshape<allowzero = {allowzero}>(x, to) }}"
    )
    baked = {input_dims(model.graph)[0]: shape[axis]}
    fixed, repair = repaired(model, lambda facts: free_reshape.free(facts, facts.graph.nodes[0], baked))
    assume(fixed)
    shape[axis] = repair.baseline["n"]
    feeds = {"x": data.draw(arrays("float32", tuple(shape)))}
    wanted = outputs_if_accepted(model, feeds)
    assert_same(outputs(fixed, feeds), wanted, repair.bound)
    shape[axis] = repair.witness.sizes["n"]
    assert outputs(fixed, {"x": np.ones(shape, np.float32)})[0].size == math.prod(shape)
