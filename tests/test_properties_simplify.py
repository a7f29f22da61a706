"""What onnxsim makes of a model gives the original's results, for every input."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from onnx import helper
from properties import assert_same, outputs, outputs_if_accepted
from shaped_graphs import generate
from support import ops, parse

from onnxlint.fixers.simplify import simplify
from onnxlint.model.model import Model

F = np.float32
TRAPS = {
    "one name for two sizes": (
        "(float[n] a, float[n] b) => (int64[1] y) { p = Shape(a) q = Shape(b) y = Sub(q, p) }",
        {"a": F([1]), "b": F([1, 2, 3])},
    ),
    "a dynamic size that broadcasts": (
        "(float[n] a, float[m] b) => (int64[1] y) { c = Add(a, b) p = Shape(a) q = Shape(c) y = Sub(q, p) }",
        {"a": F([1]), "b": F([1, 2, 3])},
    ),
    "a stale annotation": (
        "(float[2] x, bool[2] keep) => (int64[1] y) <float[2] f> { f = Compress<axis = 0>(x, keep) y = Shape(f) }",
        {"x": F([1, 2]), "keep": np.array([True, False])},
    ),
    "a stale output": ("(float[n] x) => (float[4] f, int64[1] y) { f = Neg(x) y = Shape(f) }", {"x": F([1])}),
    "an input with a default": (
        "(float[2] x, float[2] w) => (float[2] y) <float[2] w = {1, 2}> { a = Neg(w) y = Add(x, a) }",
        {"x": F([1, 2]), "w": F([5, 7])},
    ),
    "two random draws": (
        """(float[9] x) => (bool y) { a = RandomUniformLike(x) b = RandomUniformLike(x)
            d = Sub(a, b) s = ReduceL1<keepdims = 0>(d) y = Cast<to = 9>(s) }""",
        {"x": np.ones(9, F)},
    ),
    "minus infinity": ("(float[2] x) => (float[2] y) { a = Softmax(x) y = Log(a) }", {"x": F([0, -1e9])}),
    "factors that overflow": (
        "(float[2] x) => (float[2] y) <float c = {1e30}> { a = Mul(x, c) y = Mul(a, c) }",
        {"x": F([0, 1e-30])},
    ),
    "means of integers": (
        """(int64[2,2] x) => (int64 y) {
            a = ReduceMean<axes = [0], keepdims = 0>(x) y = ReduceMean<axes = [0], keepdims = 0>(a) }""",
        {"x": np.int64([[1, 3], [0, 0]])},
    ),
    "a reduction of no axis": (
        "(float[n,2] x) => (int64[2] y) { a = ReduceSum<noop_with_empty_axes = 1>(x) y = Shape(a) }",
        {"x": np.ones((3, 2), F)},
    ),
    "a loop that stops early": (
        """(float[2] x, bool more) => (float[2] y) <int64 n = {3}> { go = Identity(more)
            y = Loop(n, "", x) <body = b (int64 i, bool c, float[2] old) => (bool d, float[2] new) {
                d = Identity(go) new = Add(old, old) }> }""",
        {"x": F([1, 2]), "more": np.array(False)},
    ),
    "an empty batch": (
        """(float[n,k,6] x, float[k] z) => (float[?,?,?,?] y) <int64[1] copy = {0}, int64[2] rest = {2, 3}> {
            k = Shape(z) to = Concat<axis = 0>(copy, k, rest) y = Reshape(x, to) }""",
        {"x": np.ones((0, 2, 6), F), "z": F([1, 2])},
    ),
    "a local function": (
        """(float[2] x) => (float[2] y) { a = Identity(x) y = mine.Twice(a) }
        <domain: "mine", opset_import: ["" : 17]> Twice (a) => (b) { b = Add(a, a) }""",
        {"x": F([1, 2])},
    ),
}


@pytest.mark.parametrize("trap", TRAPS)
def test_what_onnxsim_alone_gets_wrong(runtimes, trap):
    text, feeds = TRAPS[trap]
    model = parse(f"g {text}", domains=["mine"])
    simplified = simplify(runtimes, Model(model)).proto
    assert_same(outputs(simplified, feeds), outputs(model, feeds))
    assert (simplified.graph.input, simplified.graph.output) == (model.graph.input, model.graph.output)


def test_it_still_fuses_and_folds_and_no_name_changes_its_meaning(runtimes):
    model = parse(
        """g (float[batch,1,n] x) => (float[batch,?] y) <float[1,1,1] w = {2}, float[1] c = {3}, int64 zero = {0},
                int64[1] first = {0}, int64[1] rest = {-1}, float[batch,1,n] conv, float[batch,1,n] active> {
            conv = Conv(x, w) normal = BatchNormalization(conv, c, c, c, c) active = Relu(normal)
            shape = Shape(active) b = Gather(shape, zero) listed = Unsqueeze(b, first)
            to = Concat<axis = 0>(listed, rest) y = Reshape(active, to) }"""
    )
    simplified, feeds = simplify(runtimes, Model(model)).proto, {"x": F([[[1, 2]], [[3, 4]]])}
    assert ops(simplified) == ["Conv", "Relu", "Reshape"]
    assert [info.name for info in simplified.graph.value_info] == ["active"]
    assert "conv" not in simplified.graph.node[0].output
    assert_same(outputs(simplified, feeds), outputs(model, feeds))


@pytest.mark.slow
@given(st.randoms(use_true_random=True))
def test_results_and_the_tensors_that_keep_their_names_are_the_same(runtimes, random):
    graph = generate(random)
    shapes = [graph.op("Shape", name) for name in graph.floats[2:] if random.random() < 0.6]
    model = graph.model([graph.floats[-1], *shapes])
    wanted = outputs_if_accepted(model, graph.feeds)
    simplified = simplify(runtimes, Model(model)).proto
    returned = {info.name for info in simplified.graph.output}
    for node in simplified.graph.node:
        for name in sorted(graph.arrays.keys() & set(node.output) - returned):
            simplified.graph.output.append(helper.make_empty_tensor_value_info(name))
            wanted.append(graph.arrays[name])
    assert_same(outputs(simplified, graph.feeds), wanted)
