"""The graph that a provider is asked about, held against what the real optimizer makes of the model."""

from collections import Counter

import onnx
import onnxruntime
import pytest
from support import CPU, ops, parse

import onnxlint
from onnxlint.facts import Facts
from onnxlint.model.model import Model
from onnxlint.providers.viewer import Viewer

CONSTANTS = """<float16[2,1,1] slope = {15360, 15360}, int64[1] axes = {1}, float two = {2}, float again = {2},
    float[1] w = {1}>"""


def really_optimized(model):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.log_severity_level = 4
    options.optimized_model_filepath = "optimized.onnx"
    session = onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
    return onnx.load("optimized.onnx"), session


def half(body):
    return parse(f"g (float16[2,2,2,2] x) => (float16[] y) {CONSTANTS} {{ {body} }}", opset=18)


def seen(runtimes, model):
    return Viewer(runtimes, CPU).first_view(Facts(Model(model)), lambda facts, node: False).facts


@pytest.mark.parametrize(
    "middle",
    [
        "LogSoftmax(t)",
        "Softmax<axis = 1>(t)",
        "ReduceL2(t, axes)",
        "PRelu(t, slope)",
        "CastLike(t, x)",
        "Elu(t)",
    ],
)
def test_transposes_cancel_around_a_function_op_where_they_really_do(runtimes, middle):
    model = half(f"t = Transpose<perm = [0, 2, 3, 1]>(x) m = {middle} y = Transpose<perm = [0, 3, 1, 2]>(m)")
    counts = Counter(node.op_type for node in seen(runtimes, model).nodes)
    assert counts["Transpose"] == ops(really_optimized(model)[0]).count("Transpose")
    assert counts[model.graph.node[1].op_type] == 1


def test_a_softmax_gets_the_axis_that_it_has_without_the_transposes(runtimes):
    model = half(
        "t = Transpose<perm = [0, 2, 3, 1]>(x) m = LogSoftmax(t) y = Transpose<perm = [0, 3, 1, 2]>(m)"
    )
    [node] = seen(runtimes, model).nodes
    assert (node.op_type, list(node.attributes), node.attribute("axis")) == ("LogSoftmax", ["axis"], 1)


@pytest.mark.parametrize(
    ("first", "second", "products"),
    [
        ("CastLike(two, x)", "CastLike(again, x)", 1),
        ("Mish(x)", "Mish(x)", 1),
        ("LeakyRelu(x)", "LeakyRelu<alpha = 0.01>(x)", 1),
        ("LeakyRelu(x)", "LeakyRelu<alpha = 0.5>(x)", 2),
        ("Softmax(x)", "LogSoftmax(x)", 2),
    ],
)
def test_equal_function_ops_are_merged_and_so_are_their_readers(runtimes, first, second, products):
    model = half(f"a = {first} b = {second} c = Pow(x, a) d = Pow(x, b) y = Add(c, d)")
    assert ops(really_optimized(model)[0]).count("Pow") == products
    assert len(seen(runtimes, model).nodes) == 2 * products + 1


def test_a_function_op_on_a_computed_constant_is_not_folded(runtimes):
    model = parse(
        f"g (float[2] x) => (float[2] y) {CONSTANTS} {{ c = Elu(w) h = HardSwish(c) y = Add(x, h) }}"
    )
    assert "HardSigmoid" in ops(really_optimized(model)[0])
    assert [node.op_type for node in seen(runtimes, model).nodes] == ["HardSwish", "Add"]


@pytest.mark.parametrize(("body", "size"), [("y = Relu(x)", None), ("i = Identity(x) y = Relu(i)", 4)])
def test_a_contradicted_dim_is_unknown_unless_the_optimizer_changes_the_graph(runtimes, body, size):
    model = parse(f"g (float[2,4] x) => (float[2,5] y) {{ {body} }}")
    facts = seen(runtimes, model)
    assert really_optimized(model)[1].get_outputs()[0].shape == [2, size]
    assert facts.types.shape(facts.graph.outputs[0]) == (2, size)


@pytest.mark.parametrize(("release", "outcome"), [("1.22", "error"), ("1.23", "ok")])
def test_an_old_squeeze_that_is_taken_for_a_scalar_loses_its_declared_rank(release, outcome):
    model = parse("g (float[N,1,4] x) => (float[?,4] y) { y = Squeeze(x) }", opset=11)
    assert onnxlint.partitions(model, ep="coreml", ort=release).outcome == outcome
