"""Each form gives what its node gives in a real session, wherever it agrees to apply."""

import numpy as np
import pytest
from drawn_graphs import Drawn, assert_equivalent, drawn
from form_cases import CASES, channel_norm, pool, reshaping, split, window

from onnxlint.fixers import rewrite_for_provider
from onnxlint.fixers.equivalents import EQUIVALENTS, workarounds
from onnxlint.fixers.forms import Form


def where_proven(form):
    def choose(facts):
        node = facts.graph.nodes[-1]
        checked = form.checked(facts, node)
        if checked is None or checked.assumption:
            return None
        return rewrite_for_provider.rewritten(facts, node, form)

    return choose


def name_of(form):
    return form.make.__name__


OPS_OF = {}
for (_, op_type), forms in EQUIVALENTS.entries.items():
    for each in forms:
        OPS_OF.setdefault(each, {})[op_type] = None


def test_every_form_has_cases_and_states_its_precondition():
    assert {op_type for _, op_type in EQUIVALENTS.entries} == set(CASES)
    assert {each for each in vars(workarounds).values() if isinstance(each, Form)} <= {*WORKAROUNDS, *OPS_OF}
    for form in (*OPS_OF, *WORKAROUNDS):
        assert "Precondition: " in form.make.__doc__


@pytest.mark.parametrize("form", OPS_OF, ids=name_of)
@drawn
def test_form(form, data):
    g = Drawn(data)
    op = g.pick(*OPS_OF[form])
    CASES[op](g, op)
    assert_equivalent(g, where_proven(form), form.bound)


def old_softmax(g):
    g.start(11, last_opset=12)
    shape = g.shape(2)
    g.node("Softmax", g.input(shape), axis=g.maybe(g.axis(len(shape))))


def reads_nothing(g):
    g.start(dtypes=("float32",))
    rows, columns = g.shape(2, 2)
    empty, op = g.input([rows, 0]), g.pick("MatMul", "Gemm", "Concat", "Relu", "Reduce", "Reduce", "Axes")
    if op == "MatMul":
        g.node(op, empty, g.input([0, columns]))
    elif op == "Gemm":
        g.node(op, empty, g.input([0, columns]), g.operand([columns]), beta=g.pick(None, 0.0, 2.0))
    elif op == "Concat":
        axis = g.flag()
        g.node(op, empty, g.input([rows, columns] if axis else [columns, 0]), axis=axis)
    elif op == "Relu":
        g.node(op, empty)
    elif op == "Axes":
        g.node("ReduceSum", g.input([rows, columns]), g.feed(np.zeros(0, np.int64)))
    else:
        kind = g.pick("Max", "Min", "Sum", "L1", "L2", "SumSquare", "Prod", "Mean")
        g.with_axes(f"Reduce{kind}", empty, g.axes(2), 13 if kind == "Sum" else 18, keepdims=g.flag())


def scatter(g):
    g.start(18, ("float32", "int64"), "sums")
    shape, leading = g.shape(1), g.shape(0, 2)
    depth = g.number(1, len(shape))
    indices = np.stack([g.chance.integers(-size, max(size, 1), leading) for size in shape[:depth]], axis=-1)
    updates = g.input([*leading, *shape[depth:]])
    g.node(
        "ScatterND", g.input(shape), g.feed(indices), updates, reduction=g.pick("add", "mul", "max", "min")
    )


def convolution(g):
    g.start(dtypes=("float32",), special="sums")
    op, kernel, (groups, channels, filters) = (
        g.pick("Conv", "ConvTranspose"),
        g.numbers(g.pick(3, 4), 1, 2),
        g.numbers(3, 1, 2),
    )
    attributes, weights = window(g, kernel), [groups * filters, channels, *kernel]
    if op == "ConvTranspose":
        weights[:2] = [groups * channels, filters]
        attributes["output_padding"] = g.maybe(
            [size - 1 for size in attributes["strides"] or [1] * len(kernel)]
        )
    x = g.input([g.number(1, 2), groups * channels, *g.numbers(len(kernel), 3, 4)])
    g.node(op, x, g.weight(weights), g.maybe(g.weight([groups * filters])), group=groups, **attributes)


def pool_with_indices(g):
    pool(g, "MaxPool", (1, 2, 2, 3), storage_order=g.flag(), outputs=g.pick(1, 2, 2))


def smooth_resize(g):
    g.start(18, ("float32",), "sums")
    shape = [*g.pick([], [1, 2]), *g.numbers(2, 2, 9)]
    scales = [1] * (len(shape) - 2) + [g.pick(0.3, 0.5, 0.75, 1, 1.1, 1.5, 2) for _ in range(2)]
    sizes = g.ints([int(size * scale) for size, scale in zip(shape, scales, strict=True)])
    g.node(
        "Resize",
        g.input(shape),
        None,
        *g.pick([g.constant(scales, "float32")], [None, sizes]),
        antialias=1,
        mode=g.pick("linear", "cubic"),
        cubic_coeff_a=g.maybe(-0.5),
        exclude_outside=g.flag(),
        coordinate_transformation_mode=g.pick(None, None, "pytorch_half_pixel", "asymmetric"),
    )


def volume_sample(g):
    g.start(20, ("float32",), "sums")
    shape = g.numbers(5, 1, 3)
    grid = g.array([shape[0], *g.numbers(3, 1, 3), 3], special="none") / np.float32(3)
    padding = g.pick(None, "border", "reflection")
    g.node("GridSample", g.input(shape), g.feed(grid), align_corners=g.flag(), padding_mode=padding)


def reduced_concat(g):
    g.start(dtypes=("float32", "int32"))
    shape = g.shape(1)
    axis, first = g.axis(len(shape)), g.input(shape)
    shape[axis] = g.pick(shape[axis], g.size())
    joined = g.node("Concat", first, g.input(shape), axis=axis)
    g.with_axes(
        g.pick("ReduceMax", "ReduceMin"), joined, g.pick([axis], g.axes(len(shape))), 18, keepdims=g.flag()
    )


WORKAROUNDS = {
    workarounds.split_as_slices: lambda g: split(g, "Split"),
    workarounds.softmax_at_rank_2: old_softmax,
    workarounds.without_empty_inputs: reads_nothing,
    workarounds.scatter_by_elements: scatter,
    workarounds.convolution_by_slices: convolution,
    workarounds.max_pool_with_indices: pool_with_indices,
    workarounds.resize_by_matrices: smooth_resize,
    workarounds.grid_sample_by_planes: volume_sample,
    workarounds.reduce_elementwise: reduced_concat,
    workarounds.as_identity: lambda g: CASES["Sum"](g, g.pick("Sum", "Max", "Min")),
    rewrite_for_provider.norm_at_rank_4: lambda g: channel_norm(g, "InstanceNormalization", (5, 5)),
    rewrite_for_provider.flatten_as_reshape: lambda g: reshaping(g, "Flatten"),
}


@pytest.mark.parametrize("form", WORKAROUNDS, ids=name_of)
@drawn
def test_workaround(form, data):
    g = Drawn(data)
    WORKAROUNDS[form](g)
    assert_equivalent(g, lambda facts: rewrite_for_provider.rewritten(facts, facts.graph.nodes[-1], form))
