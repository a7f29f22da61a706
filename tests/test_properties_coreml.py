"""The repairs that only the CoreML rules offer keep a model's results."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from properties import SIZES, arrays, assert_same, outputs, outputs_if_accepted, repaired
from support import parse

from onnxlint.facts import Facts
from onnxlint.fixers import compute_in_float, plain_operands
from onnxlint.model.model import Model

TYPES = {"float": "float32", "float16": "float16", "double": "float64", "int32": "int32", "int64": "int64"}
ODD_FORMS = [
    ("y = Max(x)", plain_operands.repeat_operand),
    ("y = Unsqueeze(x, axis)", plain_operands.axes_as_list),
    ('y, z = Split<num_outputs = 2>(x, "")', plain_operands.drop_empty_names),
    ('y = Pad(x, pads, "", "")', plain_operands.drop_empty_names),
]
# Each keeps the shape [N, 4], and ordinary numbers well inside the range of float16.
HALF_STEPS = [
    "{y} = Tanh({x})",
    "{y} = Softmax({x})",
    "{y} = MatMul({x}, w)",
    "{y} = Max({x}, x)",
    "{y} = LayerNormalization<epsilon = 1.0>({x}, row)",
    "{y}_in = Greater(x, row) {y} = Where({y}_in, {x}, row)",
    "{y}_in = Cast<to = 11>({x}) {y} = Cast<to = 10>({y}_in)",
    "{y}_in = Shape({x}) {y}_one = ConstantOfShape<value = float16[1] {{15360}}>({y}_in) {y} = Sub({x}, {y}_one)",
    "{y}_in = SequenceConstruct({x}, x) {y} = SequenceAt({y}_in, first)",
    "{y} = If(yes) <then_branch = a () => ({y}_a) {{ {y}_a = Neg({x}) }},"
    " else_branch = b () => ({y}_b) {{ {y}_b = Abs({x}) }}>",
]


@given(st.data(), st.sampled_from(ODD_FORMS), st.sampled_from(sorted(TYPES)), st.lists(SIZES, max_size=3))
def test_plain_operands_mean_the_same(data, form, dtype, shape):
    body, make = form
    axis = data.draw(st.integers(-len(shape) - 1, len(shape)))
    pads = ", ".join(["1"] * 2 * max(len(shape), 1))
    constants = f"<int64 axis = {{{axis}}}, int64[{pads.count('1')}] pads = {{{pads}}}>"
    model = parse(f"g ({dtype}[] x) => ({dtype}[] y) {constants} {{ {body} }}", opset=18)
    feeds = {"x": data.draw(arrays(TYPES[dtype], shape))}
    wanted = outputs_if_accepted(model, feeds)
    fixed, _ = repaired(model, lambda facts: make(facts.nodes[0]))
    assert fixed.graph.node[-1].input != model.graph.node[0].input
    np.testing.assert_array_equal(outputs(fixed, feeds)[0], wanted[0], strict=True)


@given(
    st.lists(st.sampled_from(HALF_STEPS), min_size=1, max_size=4), SIZES, st.integers(0, 999), st.booleans()
)
def test_computing_in_float_changes_only_the_rounding(steps, rows, seed, returns_first):
    body = " ".join(step.format(x=f"v{at}", y=f"v{at + 1}") for at, step in enumerate(steps))
    results = [f"float16[N,4] v{len(steps)}"]
    if returns_first:
        results.append("float16[N,4] v0")
    quarters = ", ".join(["13312"] * 16)
    constants = f"""<float16[4,4] w = {{{quarters}}}, float16[4] row = {{15360, 14336, 0, 48128}},
        int64 first = {{0}}, bool yes = {{1}}>"""
    model = parse(f"g (float16[N,4] x) => ({', '.join(results)}) {constants} {{ v0 = Sigmoid(x) {body} }}")
    feeds = {"x": np.random.default_rng(seed).normal(size=(rows, 4)).astype(np.float16)}
    wanted = outputs_if_accepted(model, feeds)
    fixed, repair = repaired(model, compute_in_float.widen)
    facts = Facts(Model(fixed))
    computing = facts.nodes_of(
        "Sigmoid", "Tanh", "Softmax", "MatMul", "Max", "LayerNormalization", "Where", "Sub"
    )
    assert {facts.types.dtype(node.output()) for node in computing} == {"float"}
    assert_same(outputs(fixed, feeds), wanted, repair.bound)
