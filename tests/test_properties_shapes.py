"""`facts.shapes` holds only what real ONNX Runtime bears out."""

import numpy as np
import onnx
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from onnx import helper, numpy_helper
from properties import arrays, assert_same, outputs_if_accepted
from shaped_graphs import generate

from onnxlint.facts import Facts
from onnxlint.model.model import Model


def assert_borne_out(model, arrays):
    facts = Facts(Model(model))
    for name, array in arrays.items():
        value = facts.graph.values.get(name)
        known = facts.shapes.known(value)
        said = f"{name} is {array.shape}, not {known} in {onnx.printer.to_text(model)}"
        if known.shape is not None:
            assert len(known.shape) == array.ndim, said
            for dim, size in zip(known.shape, array.shape, strict=True):
                assert not isinstance(dim, int) or dim == size, said
        if known.array is not None:
            np.testing.assert_array_equal(known.array, array, said, strict=True)
        for element, number in zip(known.sizes or (), array.flat, strict=False):
            assert not isinstance(element, int) or element == number, said
    return facts


@given(st.randoms(use_true_random=True))
def test_ranks_numbers_and_values_hold_in_every_run(random):
    graph = generate(random, quirks=True)
    assert_borne_out(graph.model(), graph.arrays)


UNARY = "Abs Ceil Floor Neg Reciprocal Round Sign Sqrt ReduceMax ReduceMin ReduceProd ReduceSum Cast".split()  # noqa: SIM905
BINARY = "Add Sub Mul Div Mod Min Max Equal Less GreaterOrEqual".split()  # noqa: SIM905
DTYPES = st.sampled_from(["int64", "int32", "uint8", "float32", "float64", "float16"])


@pytest.mark.parametrize("op_types", [UNARY, ["Cast"], BINARY], ids=["unary", "cast", "binary"])
@given(st.data())
def test_folded_values_are_the_kernels(op_types, data):
    op_type, dtype = data.draw(st.sampled_from(op_types)), data.draw(DTYPES)
    operands = {"a": data.draw(arrays(dtype, data.draw(st.integers(0, 3))))}
    options = {}
    if op_type in BINARY:
        operands["b"] = data.draw(arrays(dtype, 1))
    if op_type in ("Div", "Mod") and np.dtype(dtype).kind != "f":
        assume(operands["b"].item() not in (0, -1))  # the processor traps on these
    if op_type == "Mod":
        options["fmod"] = data.draw(st.integers(0, 1))
    if op_type == "Cast":
        options["to"] = helper.np_dtype_to_tensor_dtype(np.dtype(data.draw(DTYPES | st.just("bool"))))
    stored = [numpy_helper.from_array(array, name) for name, array in operands.items()]
    node = helper.make_node(op_type, list(operands), ["y"], **options)
    graph = helper.make_graph([node], "g", [], [helper.make_empty_tensor_value_info("y")], stored)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=8)
    wanted, facts = outputs_if_accepted(model, {}), Facts(Model(model))
    if (folded := facts.shapes.array(facts.graph.values["y"])) is not None:
        assert_same([folded], wanted)
