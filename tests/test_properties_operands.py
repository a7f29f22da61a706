"""Nodes that do not load, repaired and held to what numpy makes of them, on seeded values."""

import numpy as np
import pytest
from contract_cases import parse_case
from properties import outputs, repaired
from support import CPU

from onnxlint.facts.contracts.breaches import breaches
from onnxlint.fixers import cast_operand, fit_operands, widen_integer_op


def normalized(x, axes, epsilon=1e-5):
    centered = x - x.mean(axes, keepdims=True)
    return centered / np.sqrt((centered**2).mean(axes, keepdims=True) + epsilon)


def by_groups(x, scale, bias):
    def spread(parameter):
        return np.repeat(parameter, 4 // len(parameter))[:, None]

    return normalized(x.reshape(2, 2, -1), -1).reshape(x.shape) * spread(scale) + spread(bias)


def attended(q, k, v, mask):
    keys = mask.shape[-1]
    weights = np.exp(q @ k[..., :keys, :].swapaxes(-1, -2) / 2 + mask)
    return weights / weights.sum(-1, keepdims=True) @ v[..., :keys, :]


def scattered(x, indices, updates):
    result = x.copy()
    result[indices] = updates[: len(indices)]
    return result


MEANINGS = {
    "17 Gemm 1 | alpha=2., beta=3., transB=1 | f[2,3,4] f[5,4] f[5]": lambda a, b, c: 2 * a @ b.T + 3 * c,
    "17 Gemm 1 | | f[4] f[4,5]": lambda a, b: a @ b,
    "17 Clip 1 | | f[2,1] f[3] f{0.6,0.7,0.8}": np.clip,
    "17 Conv 1 | | f[2,5] f[3,2,1]": lambda x, w: w[..., 0] @ x,
    "17 MaxPool 1 | kernel_shape=[2], strides=[2] | f[3,4]": lambda x: x.reshape(3, 2, 2).max(-1),
    "17 PRelu 1 | | f[2,3,4] f[3]": lambda x, slope: np.where(x < 0, x * slope[:, None], x),
    "17 Softmax 1 | axis=0 | f[]": np.ones_like,
    "17 ReduceMax 1 | axes=[0], keepdims=0 | f[]": lambda x: x,
    "17 Gather 1 | | f[] l=0": lambda x, _: x,
    "17 Squeeze 1 | | f[1,3] l{0,1}": lambda x, _: x[0],
    "17 Tile 1 | | f[2] l{3,2}": np.tile,
    "17 Tile 1 | | f[2,3] l{2}": np.tile,
    "17 Concat 1 | axis=1 | f[2,3] f[2]": lambda a, b: np.column_stack([a, b]),
    "17 Concat 1 | axis=0 | f[] f[2]": np.append,
    "17 Concat 1 | axis=1 | f[2,3] f[0]": lambda a, _: a,
    "17 Split 2 | | f[5]": lambda x: x[:3],
    "17 Split 2 | | f[5] l{-1,1}": lambda x, _: x[:4],
    "17 Pad 1 | | f[2,3] l{1,2}": lambda x, _: np.pad(x, [(0, 0), (1, 2)]),
    "17 Resize 1 | | f[1,2,2] - - l{4}": lambda x, _: x.repeat(2, -1),
    "17 ScatterElements 1 | | f[4] l{3,0} f[3]": scattered,
    "17 LayerNormalization 1 | | f[2,4] f[4] -": lambda x, scale: normalized(x, -1) * scale,
    "17 ms.SkipLayerNormalization 1 | epsilon=1e-5 | f[2,2,3,4] f[2,2,3,4] f[4] f[4] f[4]": lambda x, skip, gamma, beta, bias: (
        normalized(x + skip + bias, -1) * gamma + beta
    ),
    "21 GroupNormalization 1 | num_groups=2 | f[2,4,3] f[2] f[2]": by_groups,
    "18 GroupNormalization 1 | num_groups=2 | f[2,4,3] f[4] f[4]": by_groups,
    "24 Attention 1 | | f[1,2,3,4] f[1,2,5,4] f[1,2,5,4] f[3,2]": attended,
}


def with_values(case, seed):
    """Floats of both signs for the model's input."""
    data = np.random.default_rng(seed).standard_normal(case.operands[0].shape)
    return case.with_operand(0, np.asarray(data, np.float32), "is seeded")


def fitted(facts):
    [(node, terms, _)] = breaches(facts, CPU.release)
    return fit_operands.repair(facts, node, terms, CPU.release)


@pytest.mark.parametrize("line", MEANINGS)
def test_a_fitted_node_means_what_numpy_and_pytorch_do(line):
    model, _ = repaired(parse_case(line).model(), fitted)
    for seed in range(3):
        case = with_values(parse_case(line), seed)
        wanted = MEANINGS[line](*(array for array in case.operands if array is not None))
        got = outputs(model, case.feeds)[0]
        assert got.shape == np.shape(wanted)
        np.testing.assert_allclose(got, wanted, rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(
    ("line", "widened"),
    [
        ("17 MatMulInteger 1 | | u[3,4] s[4,2] u=7 s[2]", (1, 3)),
        ("17 ConvInteger 1 | pads=[1,1] | u[1,2,4] u[3,2,2] u=7 u=3", (1, 3)),
        ("17 QLinearMatMul 1 | | u[3,4] f=0.1 u=7 s[4,2] f[2] s[2] f=9 u=100", (3, 5)),
        ("17 QLinearConv 1 | pads=[1,1] | u[1,2,4] f=0.1 u=7 s[3,2,2] f[3] s=2 f=9 u=100 i[3]", (3, 5)),
    ],
)
def test_wide_integers_give_what_the_kernel_does_with_narrow_ones(line, widened, seed):
    rng, narrow = np.random.default_rng(seed), parse_case(line)
    for position, array in enumerate(narrow.operands):
        if array.ndim and array.dtype.kind in "iu":
            # Small enough that the kernel's own 16-bit sums do not saturate.
            narrow.operands[position] = rng.integers(0, 60, array.shape).astype(array.dtype)
    wide = narrow
    for position in widened:
        wide = wide.with_operand(position, narrow.operands[position].astype(np.int16), "is int16")
    model, repair = repaired(wide.model(), lambda facts: widen_integer_op.spell_out(facts, facts.nodes[0]))
    [got], [wanted] = outputs(model, wide.feeds), outputs(narrow.model(), narrow.feeds)
    assert got.dtype == wanted.dtype
    np.testing.assert_allclose(
        got.astype(int), wanted.astype(int), atol=repair.bound.absolute if repair.bound else 0
    )


@pytest.mark.parametrize("seed", range(4))
def test_quantizing_to_int32(seed):
    case = with_values(parse_case("17 QuantizeLinear 1 | axis=0 | f[2,3] f{0.001,0.01} i{5,0}"), seed)
    model, _ = repaired(case.model(), lambda facts: widen_integer_op.spell_out(facts, facts.nodes[0]))
    data, scale, zero_point = case.operands
    np.testing.assert_array_equal(
        outputs(model, case.feeds)[0], np.round(data / scale[:, None]) + zero_point[:, None]
    )


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(
    ("line", "dtype"),
    [
        ("17 DynamicQuantizeLinear 3 | | f[6]", np.float16),
        ("17 QuantizeLinear 1 | | f[6] f=0.5 s=0", np.float16),
        ("17 ml.LabelEncoder 1 | keys_int64s=[0,1,2], values_floats=[3.,4.,5.] | l[6]", np.int32),
    ],
)
def test_a_cast_operand_gives_what_the_wanted_type_does(line, dtype, seed):
    right = parse_case(line)
    values = (2 * np.random.default_rng(seed).standard_normal(6)).astype(dtype)
    wrong = right.with_operand(0, values, "has another type")
    right = right.with_operand(0, values.astype(right.operands[0].dtype), "has the same values")
    model, repair = repaired(wrong.model(), lambda facts: cast_operand.to_wanted(facts, facts.nodes[0]))
    assert repair.safety == "safe"
    for got, wanted in zip(outputs(model, wrong.feeds), outputs(right.model(), right.feeds), strict=True):
        np.testing.assert_array_equal(got, wanted)
