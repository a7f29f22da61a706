"""Fused attention and packed weights, taken apart, give what the kernels of real releases give."""

from itertools import product

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper
from support import CPU, ML_PROGRAM, ops

import onnxlint
from onnxlint import releases
from onnxlint.facts import Facts
from onnxlint.findings import Safety
from onnxlint.fixers import dequantize, unfuse_attention
from onnxlint.fixers.applying import apply_repairs
from onnxlint.model.model import Model
from onnxlint.runtime.runtimes import Runtimes
from onnxlint.runtime.session import run_session
from onnxlint.target import Target

CONTRIB = "com.microsoft"
RANDOM = np.random.default_rng(0)


def normal(*shape):
    return RANDOM.standard_normal(shape).astype(np.float32)


def one_node(op, operands, outputs=1, domain=CONTRIB, stored=(), opset=21, **attributes):
    """The model and its feeds. `operands` has None for one that is left out."""
    names = ["" if array is None else f"in{at}" for at, array in enumerate(operands)]
    feeds = {f"in{at}": array for at, array in enumerate(operands) if array is not None}
    constants = [numpy_helper.from_array(feeds.pop(f"in{at}"), f"in{at}") for at in stored if names[at]]
    results = [f"out{at}" for at in range(outputs)]
    graph = helper.make_graph(
        [helper.make_node(op, names, results, "fused", domain=domain, **attributes)],
        op,
        [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)
            for name, array in feeds.items()
        ],
        [helper.make_empty_tensor_value_info(name) for name in results],
        constants,
    )
    opsets = [helper.make_opsetid("", opset), helper.make_opsetid(CONTRIB, 1)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=10), feeds


def grouped(batch=1, new=1, past=7, total=8, last=None, packed=False, turned=0, extra=(), **attributes):
    query, key, value = (normal(batch, new, heads * 32) for heads in (4, 2, 2))
    operands = [np.concatenate([query, key, value], 2), None, None] if packed else [query, key, value]
    operands += [normal(batch, 2, past, 32), normal(batch, 2, past, 32)]
    operands += [np.array(last or [total - 1] * batch, np.int32), np.array(total, np.int32)]
    operands += [normal(16, turned // 2), normal(16, turned // 2)] if turned else [None, None]
    attributes |= {"num_heads": 4, "kv_num_heads": 2, "do_rotary": int(turned > 0)}
    return one_node("GroupQueryAttention", [*operands, *extra], 3, stored=[6], **attributes)


def standard(mask=None, rank=4, past=0, new=3, counts=None, **attributes):
    operands = [normal(2, 4, new, 8), normal(2, 2, new, 8), normal(2, 2, new, 6)]
    if rank == 3:
        operands = [array.transpose(0, 2, 1, 3).reshape(2, new, -1) for array in operands]
        attributes |= {"q_num_heads": 4, "kv_num_heads": 2}
    operands += [mask, *([normal(2, 2, past, 8), normal(2, 2, past, 6)] if past else [None, None])]
    operands += [] if counts is None else [np.array(counts)]
    opset = 23 if counts is None else 24
    return one_node("Attention", operands, 3 if past else 1, domain="", opset=opset, **attributes)


def multi_head(mask=None, past=0, new=3, bias=None, added=None, **attributes):
    operands = [normal(2, new, 16), normal(2, new, 16), normal(2, new, 16), bias, mask, added]
    operands += [normal(2, 2, past, 8), normal(2, 2, past, 8)] if past else []
    return one_node("MultiHeadAttention", operands, 3 if past else 1, num_heads=2, **attributes)


def projecting(mask=None, past=0, width=48, **attributes):
    operands = [normal(2, 3, 16), normal(16, width) / 4, normal(width), mask]
    operands += [normal(2, 2, 2, past, 8)] if past else []
    return one_node("Attention", operands, 2 if past else 1, stored=[1, 2], num_heads=2, **attributes)


def rotary(domain, shape, pairs, positions, **attributes):
    if positions is None:
        operands = [normal(*shape), normal(2, 3, pairs), normal(2, 3, pairs)]
    else:
        operands = [normal(*shape), normal(9, pairs), normal(9, pairs)]
        operands.insert(1 if domain else 3, np.array(positions))
    return one_node("RotaryEmbedding", operands, domain=domain, opset=23, **attributes)


def ints(*rows):
    return np.array(rows, np.int32)


LEFT_PADDED = np.tril(np.ones((3, 3), bool)) & np.array([[0, 1, 1], [1, 1, 1]], bool)[:, None, None]
POSITIONS = [[0, 1, 2], [8, 3, 3]]
CASES = {
    "a step": grouped(),
    "a step in a buffer": grouped(past=12, total=8),
    "a step of a batch with unequal lengths": grouped(batch=2, last=[3, 7], turned=32),
    "a step with packed operands": grouped(packed=True, turned=16, rotary_interleaved=1),
    "a prompt": grouped(batch=2, new=5, past=0, total=5, turned=32, scale=0.3),
    "a prompt in a buffer": grouped(new=5, past=9, total=5),
    "a second prompt": grouped(new=3, past=4, total=7, turned=32, softcap=2.0),
    "a window": grouped(local_window_size=3),
    "a window in a prompt": grouped(new=6, past=0, total=6, local_window_size=2),
    "a smooth softmax": grouped(smooth_softmax=1),
    "positions, a bias and sinks": grouped(
        turned=32, extra=[np.array([[11]]), normal(1, 4, 1, 8), normal(4)]
    ),
    "plain": standard(),
    "rank 3": standard(rank=3, scale=0.5),
    "causal": standard(is_causal=1),
    "causal with a cache": standard(is_causal=1, past=4, rank=3),
    "a mask of truth values": standard(mask=RANDOM.random((2, 1, 3, 7)) > 0.2, past=4),
    "a mask of floats": standard(mask=normal(3, 3), is_causal=1),
    "left padding": standard(mask=LEFT_PADDED),
    "left padding by the lowest number": standard(
        mask=np.where(LEFT_PADDED, 0, np.finfo("f").min).astype("f")
    ),
    "heads": multi_head(bias=normal(48), scale=0.2),
    "heads with flags": multi_head(mask=ints([0, 1, 1], [1, 1, 0]), added=normal(2, 2, 3, 3)),
    "heads with lengths": multi_head(mask=ints(2, 3), mask_filter_value=-3.0),
    "heads with a cache": multi_head(mask=ints([0, 0, 1, 1, 1], [1] * 5), past=2, unidirectional=1),
    "heads on an encoder": one_node(
        "MultiHeadAttention",
        [normal(2, 1, 16), normal(2, 2, 5, 8), normal(2, 2, 5, 8), normal(48)],
        num_heads=2,
    ),
    "a projection": projecting(mask=ints([1, 1, 0], [1, 1, 1])),
    "a projection with ends and starts": projecting(
        mask=ints(3, 2, 1, 0), width=40, qkv_hidden_sizes=[16, 16, 8]
    ),
    "a projection with a cache": projecting(past=2, unidirectional=1),
    "rotary": rotary("", (2, 2, 3, 8), 4, POSITIONS),
    "rotary by angles": rotary("", (2, 3, 16), 2, None, num_heads=2, rotary_embedding_dim=4, interleaved=1),
    "contrib rotary": rotary(CONTRIB, (2, 3, 16), 4, POSITIONS, interleaved=1),
    "contrib rotary from an offset": rotary(
        CONTRIB, (2, 2, 3, 8), 2, [4], num_heads=2, rotary_embedding_dim=4
    ),
}
SINCE_1_28 = {
    "a prompt that is padded on the right": grouped(batch=2, new=5, past=0, total=5, last=[2, 4], turned=32),
    "a cap before the mask": standard(mask=LEFT_PADDED, softcap=1.5),
    "counts of keys": standard(counts=[2, 3], is_causal=1),
    "left padding by minus infinity": standard(mask=np.where(LEFT_PADDED, 0, -np.inf).astype("f")),
}


def assert_same(model, rewritten, feeds, target=CPU, tolerance=1e-4):
    with Runtimes() as runtimes:
        wanted, got = (run_session(runtimes, each, target, [feeds]) for each in (Model(model), rewritten))
    assert wanted.ok and got.ok, (str(wanted), str(got))
    for name, array in wanted.outputs[0].items():
        assert np.isfinite(array).all()
        np.testing.assert_allclose(got.outputs[0][name], array, atol=tolerance * np.abs(array).max(), rtol=0)


def unfused(model, release=CPU.release):
    facts = Facts(Model(model).copy())
    [repair] = unfuse_attention.unfuse(facts, release)
    apply_repairs(facts.model, [repair])
    assert set(ops(facts.model.proto)).isdisjoint(unfuse_attention.FUSED_OPS)
    return facts.model


@pytest.mark.parametrize("name", CASES | SINCE_1_28)
def test_the_parts_give_what_the_kernel_does(name):
    model, feeds = (CASES | SINCE_1_28)[name]
    assert_same(model, unfused(model), feeds)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("version", "name"),
    [
        *product(["1.23", "1.24"], ["a window", "a window in a prompt", "heads with a cache"]),
        ("1.24", "left padding"),
    ],
)
def test_where_releases_differ_it_keeps_what_the_target_does(version, name):
    [release], (model, feeds) = releases.select(version, releases.installed()), CASES[name]
    assert_same(model, unfused(model, release), feeds, Target("cpu", release))


@pytest.mark.slow
@pytest.mark.parametrize("name", CASES | SINCE_1_28)
def test_fix_puts_it_on_the_provider_and_no_hard_input_refutes_it(name):
    report = onnxlint.fix((CASES | SINCE_1_28)[name][0], unsafe_fixes=True, **ML_PROGRAM)
    assert report.verified and not [note for note in report.notes if "left out" in note]
    assert "unfuse-attention" in [change.fixer for change in report.changes]


@pytest.mark.parametrize(
    ("name", "safety"), [("a step", Safety.SAFE), ("a prompt", Safety.UNSAFE), ("a window", Safety.UNSAFE)]
)
def test_a_key_that_the_kernel_passes_over_makes_it_unsafe(name, safety):
    [repair] = unfuse_attention.unfuse(Facts(Model(CASES[name][0])), CPU.release)
    assert repair.safety is safety


@pytest.mark.parametrize(
    "case", [grouped(sliding_window_cache=1, local_window_size=4), grouped(causal=0), projecting(do_rotary=1)]
)
def test_an_option_that_it_does_not_know_leaves_the_node_alone(case):
    assert not unfuse_attention.unfuse(Facts(Model(case[0])), CPU.release)


def octets(*shape):
    return RANDOM.integers(0, 256, shape, np.uint8)


def packed_product(bits, width, zero_points):
    blocks = -(-width // 32)
    zeros = {"none": None, "packed": octets(6, -(-blocks * bits // 8)), "floats": normal(6, blocks) + 8}
    operands = [
        normal(2, width),
        octets(6, blocks, 4 * bits),
        normal(6, blocks),
        zeros[zero_points],
        None,
        normal(6),
    ]
    return one_node("MatMulNBits", operands, stored=[1, 2, 3, 5], K=width, N=6, bits=bits, block_size=32)


def packed_table(bits, has_zero_points):
    operands = [
        octets(9, 8 * bits),
        np.array([[8, 0, 3]]),
        normal(9, 2),
        octets(9, bits // 4) if has_zero_points else None,
    ]
    return one_node("GatherBlockQuantized", operands, stored=[0, 2, 3], bits=bits, block_size=32)


def tied_table():
    model, feeds = packed_table(4, has_zero_points=False)
    table = model.graph.initializer[0]
    table.name, table.dims[:] = "of_the_last_layer", [9, 2, 16]
    model.graph.initializer.append(helper.make_tensor("flat", TensorProto.INT64, [2], [9, 32]))
    model.graph.node.insert(0, helper.make_node("Reshape", [table.name, "flat"], ["in0"]))
    return model, feeds


@pytest.mark.parametrize(
    "case",
    [
        *(packed_product(*choice) for choice in product([4, 8], [64, 80], ["none", "packed"])),
        packed_product(4, 64, "floats"),
        packed_product(2, 64, "none"),
        *(packed_table(*choice) for choice in product([4, 8], [False, True])),
        tied_table(),
    ],
)
def test_packed_weights_become_the_same_floats(case):
    model, feeds = case
    facts = Facts(Model(model).copy())
    apply_repairs(facts.model, [dequantize.to_float(facts)])
    assert not [node for node in facts.model.proto.graph.node if node.domain]
    assert_same(model, facts.model, feeds)


@pytest.mark.parametrize("op", ["RMSNormalization", "SkipSimplifiedLayerNormalization"])
def test_a_half_precision_norm_squares_in_float32(op):
    large = (300 * normal(1, 4, 64)).astype(np.float16)
    scale, is_standard = normal(64).astype(np.float16), op == "RMSNormalization"
    operands = [large, scale] if is_standard else [large, large, scale]
    model, feeds = one_node(op, operands, domain="" if is_standard else CONTRIB, opset=23)
    report = onnxlint.fix(model, **ML_PROGRAM)
    assert report.plans[0].after.is_whole
    assert_same(model, Model(report.model), feeds, tolerance=2e-3)
