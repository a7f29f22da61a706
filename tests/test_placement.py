"""`fix` takes models to one partition, by rewrites that real sessions verify."""

import re

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from support import ML_PROGRAM, ops, parse, run, save

import onnxlint
from onnxlint.engine.fix import FixRequest, fix_model
from onnxlint.engine.job import Job
from onnxlint.model.model import Model

NN, ML = "NeuralNetwork", "MLProgram"


def between(shape, body, constants="", opset=17, **weights):
    """`body` turns `a` and `b` into `r`, with nodes that CoreML takes before and after it."""
    head = f"g (float{list(shape)} x) => (float[] y) {f'<{constants}>' if constants else ''}"
    domains = ["com.microsoft"] if "com.microsoft" in body else []
    second = "b = Sigmoid(x)" if re.search(r"\bb\b", body) else ""
    model = parse(f"{head} {{ a = Tanh(x) {second} {body} y = Tanh(r) }}", opset=opset, ir=9, domains=domains)
    for name, (*dims, dtype) in (
        (name, dims if isinstance(dims[-1], str) else (*dims, "f")) for name, dims in weights.items()
    ):
        chance = np.random.default_rng(len(name) + sum(dims))
        array = (
            chance.uniform(0.1, 1, dims) * (chance.choice([-1, 1], dims) if name != "var" else 1)
            if dtype == "f"
            else chance.integers(0, 100, dims)
        )
        model.graph.initializer.append(numpy_helper.from_array(array.astype(dtype), name))
    return model


IMAGE, ROWS = (1, 4, 6, 6), (2, 4, 6)
MS = "com.microsoft."
CASES = {
    "Sum": (NN, between(IMAGE, "r = Sum(a, b, a)")),
    "Mean": (ML, between(IMAGE, "r = Mean(a, b, a)")),
    "Neg": (NN, between(IMAGE, "r = Neg(a)")),
    "Abs": (ML, between(IMAGE, "r = Abs(a)")),
    "Min": (ML, between(IMAGE, "r = Min(a, b)")),
    "Min of three": (NN, between(ROWS, "r = Min(a, b, w)", w=(6,))),
    "Max of a number": (NN, between(ROWS, "r = Max(k, a)", "float k = {0.2}")),
    "ReduceMin": (NN, between(IMAGE, "r = ReduceMin<axes = [1, 2], keepdims = 0>(a)")),
    "ReduceL2": (ML, between(IMAGE, "r = ReduceL2(a, k)", "int64[1] k = {1}", opset=18)),
    "ReduceL1": (NN, between(IMAGE, "r = ReduceL1<axes = [-1]>(a)")),
    "ArgMin": (ML, between(ROWS, "i = ArgMin<axis = 1>(a) r = Cast<to = 1>(i)")),
    "Expand": (NN, between((4, 1), "r = Expand(a, k)", "int64[3] k = {2, 1, 5}")),
    "Pow": (NN, between(ROWS, "r = Pow(b, k)", "int64 k = {3}")),
    "Exp": (NN, between(ROWS, "r = Exp(a)")),
    "HardSwish": (NN, between(IMAGE, "r = HardSwish(a)"), "1.18"),
    "HardSigmoid": (ML, between(IMAGE, "r = HardSigmoid<alpha = 0.9>(a)"), "1.23"),
    "Softsign": (ML, between(IMAGE, "r = Softsign(a)")),
    "Selu": (NN, between(IMAGE, "r = Selu(a)")),
    "Elu": (NN, between(IMAGE, "r = Elu<alpha = 0.5>(a)")),
    "PRelu": (NN, between((2, 6), "r = PRelu(a, w)", w=(6,))),
    "QuickGelu": (NN, between(IMAGE, f"r = {MS}QuickGelu(a)")),
    "FastGelu": (NN, between(ROWS, f"r = {MS}FastGelu(a, w)", w=(6,))),
    "BiasGelu": (ML, between(ROWS, f"r = {MS}BiasGelu(a, w)", w=(6,))),
    "Unsqueeze": (NN, between(ROWS, "r = Unsqueeze(a, k)", "int64[1] k = {1}")),
    "Flatten": (ML, between(IMAGE, "r = Flatten<axis = 2>(a)")),
    "Concat": (NN, between(ROWS, "r = Concat<axis = -1>(a, b, w)", w=(2, 4, 1))),
    "Concat of one": (ML, between(ROWS, "r = Concat<axis = 0>(a)")),
    "Tile": (NN, between(ROWS, "r = Tile(a, k)", "int64[3] k = {1, 2, 3}"), "1.23"),
    "Split": (NN, between(ROWS, "l, m = Split<axis = 2, split = [3, 3]>(a) r = Sub(l, m)", opset=11), "1.18"),
    "old Slice": (NN, between(ROWS, "r = Slice<starts = [1], ends = [3], axes = [2]>(a)", opset=9)),
    "old Upsample": (NN, between(IMAGE, "r = Upsample(a, k)", "float[4] k = {1, 1, 2, 2}", opset=9)),
    "scalar Gather": (NN, between(ROWS, "r = Gather<axis = 1>(a, k)", "int64 k = {-1}"), "1.18"),
    "reflect Pad": (
        NN,
        between(IMAGE, 'r = Pad<mode = "reflect">(a, k)', "int64[8] k = {0, 0, 1, 3, 0, 0, 2, 5}"),
    ),
    "edge Pad": (ML, between(ROWS, 'r = Pad<mode = "edge">(a, k)', "int64[6] k = {0, 0, 2, 0, 1, 1}")),
    "wrap Pad": (
        ML,
        between(ROWS, 'r = Pad<mode = "wrap">(a, k)', "int64[6] k = {0, 0, 2, 0, 1, 1}", opset=19),
    ),
    "channel Pad": (NN, between(IMAGE, "r = Pad(a, k)", "int64[8] k = {0, 1, 0, 0, 0, 2, 0, 0}")),
    "zero Pad": (NN, between(IMAGE, "r = Pad(a, k)", "int64[8] k = {0, 0, 1, 0, 0, 0, 0, 2}")),
    "DepthToSpace": (NN, between((2, 8, 3, 3), 'r = DepthToSpace<blocksize = 2, mode = "CRD">(a)')),
    "SpaceToDepth": (ML, between(IMAGE, "r = SpaceToDepth<blocksize = 2>(a)")),
    "Resize": (NN, between(IMAGE, 'r = Resize(a, "", k)', "float[4] k = {1, 1, 2, 3}")),
    "pool 1-D": (ML, between(ROWS, "r = AveragePool<kernel_shape = [3], strides = [2], pads = [1, 0]>(a)")),
    "pool ceil_mode": (
        NN,
        between(IMAGE, "r = MaxPool<kernel_shape = [3, 3], strides = [2, 2], ceil_mode = 1>(a)"),
    ),
    "GlobalAveragePool": (NN, between(ROWS, "r = GlobalAveragePool(a)")),
    "GlobalMaxPool": (ML, between(ROWS, "r = GlobalMaxPool(a)")),
    "MatMul rank 3": (NN, between(ROWS, "r = MatMul(a, w)", w=(1, 6, 5))),
    "MatMul vector": (ML, between(ROWS, "r = MatMul(a, w)", w=(6,))),
    "MatMul constant first": (NN, between(ROWS, "r = MatMul(w, a)", w=(3, 4))),
    "Gemm factors": (NN, between((2, 6), "r = Gemm<alpha = 2.0, beta = 0.5>(a, w, c)", w=(6, 3), c=(3,))),
    "Gemm computed": (ML, between((3, 6), "r = Gemm<transB = 1>(a, b, c)", c=(3,))),
    "ConvTranspose": (
        NN,
        between(IMAGE, "r = ConvTranspose<strides = [2, 2]>(a, w, c)", w=(4, 3, 2, 2), c=(3,)),
    ),
    "ConvTranspose 1-D": (NN, between(ROWS, "r = ConvTranspose<strides = [3]>(a, w)", w=(4, 2, 3))),
    "BatchNormalization": (
        ML,
        between(ROWS, "r = BatchNormalization(a, w, c, w, var)", w=(4,), c=(4,), var=(4,)),
    ),
    "LayerNormalization": (NN, between(ROWS, "r = LayerNormalization(a, w, c)", w=(6,), c=(6,))),
    "InstanceNormalization": (NN, between(IMAGE, "r = InstanceNormalization(a, w, c)", w=(4,), c=(4,))),
    "SkipLayerNormalization": (
        ML,
        between(ROWS, f"r = {MS}SkipLayerNormalization(a, b, w, c, w)", w=(6,), c=(6,)),
    ),
    "FusedConv": (
        NN,
        between(
            IMAGE,
            f'r = {MS}FusedConv<activation = "Clip", activation_params = [0.0, 0.5]>(a, w)',
            w=(2, 4, 3, 3),
        ),
    ),
    "FusedGemm": (
        ML,
        between(
            (2, 6), f'r = {MS}FusedGemm<activation = "LeakyRelu", activation_alpha = 0.3>(a, w)', w=(6, 3)
        ),
    ),
    "FusedMatMul": (ML, between(ROWS, f"r = {MS}FusedMatMul<transB = 1, alpha = 0.5>(a, b)")),
    "LSTM": (
        NN,
        between(ROWS, "r = LSTM<hidden_size = 3>(a, w, rec, c)", w=(1, 12, 6), rec=(1, 12, 3), c=(1, 24)),
    ),
    "GRU": (
        ML,
        between(
            ROWS,
            "o, r = GRU<hidden_size = 3, linear_before_reset = 1>(a, w, rec, c)",
            w=(1, 9, 6),
            rec=(1, 9, 3),
            c=(1, 18),
        ),
    ),
    "rank 6": (
        NN,
        between(
            (2, 4, 6, 2),
            "s = Reshape(a, k) t = Transpose<perm = [1, 0, 3, 2, 5, 4]>(s) m = Mul(t, w) r = Reshape(m, j)",
            "int64[6] k = {2, 2, 2, 3, 2, 2}, int64[2] j = {8, 12}",
            w=(3, 1, 1, 2),
        ),
    ),
    "If": (
        ML,
        between(
            ROWS,
            "n = Size(a) c = Greater(n, k) r = If(c) <then_branch = p () => (float[] t) { t = Relu(a) }, else_branch = q () => (float[] e) { e = Neg(a) }>",
            "int64 k = {3}",
        ),
        "1.16",
    ),
}
QUANTIZED = {
    "dynamic": between(
        ROWS,
        "q, s, z = DynamicQuantizeLinear(a) i = MatMulInteger(q, w, z, zero) f = Cast<to = 1>(i) m = Mul(s, k) r = Mul(f, m)",
        "float k = {0.01}, uint8 zero = {50}",
        w=(6, 5, "u1"),
    ),
    "pairs": between(
        IMAGE,
        "q = QuantizeLinear(a, k, zero) d = DequantizeLinear(q, k, zero) v = DequantizeLinear<axis = 0>(w, each) r = Conv(d, v)",
        "float k = {0.01}, int8 zero = {-128}, float[2] each = {0.001, 0.002}",
        w=(2, 4, 1, 1, "i1"),
    ),
    "QLinearConv": between(
        IMAGE,
        "q = QuantizeLinear(a, k, zero) c = QLinearConv(q, k, zero, w, k, zero, k, zero, bias) p = Flatten(c) r = DequantizeLinear(p, k, zero)",
        "float k = {0.01}, uint8 zero = {100}, int32[2] bias = {900, -900}",
        w=(2, 4, 1, 1, "u1"),
    ),
}


def target(model_format, release="1.29"):
    return {"ep": "coreml", "ort": release, "ep_options": {"ModelFormat": model_format}}


@pytest.fixture(scope="module")
def jobs():
    made = {}
    yield lambda *key: made.get(key) or made.setdefault(key, Job(target(*key) | {"config": False}))
    for job in made.values():
        job.runtimes.close()


@pytest.mark.parametrize("name", CASES)
def test_a_refused_node_is_rewritten_and_the_model_runs_whole(jobs, name):
    model_format, model, *release = CASES[name]
    report = fix_model(jobs(model_format, *release), Model(model), FixRequest())
    [plan] = report.plans
    assert (report.failure, report.verified) == (None, True)
    assert plan.before.nodes_on_provider < plan.before.nodes
    assert (plan.after.partitions, plan.after.nodes_on_provider) == (1, plan.after.nodes)


def test_erf_is_approximated_only_when_asked_and_the_error_is_measured():
    model = between(IMAGE, "d = Div(x, k) e = Erf(d) m = Mul(e, a) r = Mul(m, x)", "float k = {1.4142135}")
    model.graph.node.insert(0, onnx.helper.make_node("Relu", ["x0"], ["x"]))
    model.graph.input[0].name = "x0"
    assert not onnxlint.fix(model, **target(NN)).changes
    report = onnxlint.fix(model, unsafe_fixes=True, **target(NN))
    assert not {"Erf", "Div"} & set(ops(report.model))
    assert 1e-6 < report.trials[0].largest_difference < 1e-3


@pytest.mark.parametrize("name", QUANTIZED)
def test_quantized_sections_return_to_float_and_stay_close(name):
    report = onnxlint.fix(save(QUANTIZED[name]), "float.onnx", unsafe_fixes=True, **target(ML))
    [plan] = report.plans
    assert (plan.after.partitions, plan.after.compute_share) == (1, 1)
    assert report.trials[0].largest_difference < 0.03
    assert report.file_bytes[1] == report.output.stat().st_size


def test_a_rewrite_that_would_need_much_more_memory_is_left_out():
    model = between((1, 64, 64, 64), "c = Conv(a, w) r = Max(c, b)", w=(64, 64, 1, 1))
    report = onnxlint.fix(model, **target(NN))
    assert not report.changes
    assert "peak memory" in report.notes[0]


def test_a_rewrite_that_changes_no_count_is_left_out():
    model = parse("g (float[1,4,64,64] x) => (float[] y) { n = Neg(x) y = Conv<pads = [1, 1, 1, 1]>(n, w) }")
    model.graph.initializer.append(numpy_helper.from_array(np.ones((16, 4, 3, 3), "f"), "w"))
    assert not onnxlint.fix(model, **target(NN)).changes


def test_slight_partitions_go_back_to_the_cpu():
    steps = " ".join(f"c{n} = Atan(t{n}) t{n + 1} = Tanh(c{n})" for n in range(5))
    model = between(
        (1, 32, 32, 32),
        f"c = Conv<pads = [1, 1, 1, 1]>(a, w) t0 = GlobalAveragePool(c) {steps} r = Relu(t5)",
        w=(32, 32, 3, 3),
    )
    [plan] = onnxlint.fix(model, **target(NN)).plans
    assert (plan.before.partitions, plan.after.partitions) == (6, 1)
    assert plan.after.compute_share > 0.99


def test_ignoring_the_rule_leaves_the_placement_alone():
    assert not onnxlint.fix(CASES["Sum"][1], ignore="EP002", **target(NN)).changes


def test_the_other_format_is_named_where_it_would_do_better():
    model = CASES["LayerNormalization"][1]
    assert "ModelFormat=MLProgram" in onnxlint.partitions(model, **target(NN)).alternative
    assert onnxlint.partitions(model, **target(ML)).alternative is None


@pytest.mark.slow
def test_large_gemm_weights_are_stored_transposed():
    model = between((1, 2, 4096), "m = MatMul(a, w) r = Add(m, c)", w=(4096, 4096), c=(4096,))
    report = onnxlint.fix(save(model), "out.onnx", **target(ML))
    assert [change.code for change in report.changes] == ["CML012"]
    assert not report.remaining.findings
    x = np.ones((1, 2, 4096), "f")
    np.testing.assert_allclose(run("out.onnx", x=x), run("model.onnx", x=x), atol=1e-3)


def test_embedded_weights_stay_embedded():
    path = save(
        between((2, 64), "r = MatMul(a, w)", w=(64, 64)), save_as_external_data=True, location="w.bin"
    )
    report = onnxlint.fix(path, "out/model.onnx", **target(NN, "1.23"))
    assert [change.fixer for change in report.changes] == ["embed-weights"]
    assert [file.name for file in report.output.parent.iterdir()] == ["model.onnx"]


def test_a_result_that_the_release_miscomputes_is_not_excused_as_amplified_rounding():
    """Up to 1.18, an unused node makes the memory pattern of the second run overlap two live tensors."""
    report = onnxlint.fix(between(IMAGE, "b_unused = Sigmoid(x) r = HardSwish(a)"), **target(NN, "1.18"))
    assert not report.changes
    assert "failed verification: the outputs differ" in report.notes[0]


@pytest.mark.parametrize("ep", ["coreml", "openvino", "qnn", "webgpu"])
@pytest.mark.parametrize("op", ["MaxPool", "AveragePool"])
def test_a_window_of_another_rank_than_its_input_is_not_rewritten_for_a_provider(ep, op):
    node = (
        f'y = {op}<kernel_shape = [2, 2, 2], strides = [2, 2, 2], auto_pad = "SAME_UPPER", ceil_mode = 1>(x)'
    )
    options = ML_PROGRAM if ep == "coreml" else {"ep": ep}
    report = onnxlint.check(parse(f"g (float[1,1,5,5] x) => (float[?,?,?,?] y) {{ {node} }}"), **options)
    assert not report.ok
    assert [(finding.code, finding.fix.safety) for finding in report.findings if finding.fix] == [
        ("KRN005", "unsafe")
    ]


@pytest.mark.parametrize(
    ("mask", "is_dropped"),
    [
        ("m = Where(keep, zero, low)", True),
        ("f = Cast<to = 1>(keep) m = Mul(f, low)", True),
        ("m = Where(keep, zero, endless)", False),
        ("m = Identity(bias)", False),
    ],
)
def test_a_nan_guard_is_dropped_only_when_asked_and_no_mask_can_be_infinite(mask, is_dropped):
    model = parse(
        f"""g (float[1,4,4] x, bool[1,1,4] keep, float[1,1,4] bias) => (float[1,4,4] y)
        <float zero = {{0}}, float low = {{-1e30}}, float endless = {{-inf}}> {{
            {mask} s = MatMul(x, x) t = Add(s, m) p = Softmax(t) n = IsNaN(p) w = Where(n, zero, p) y = MatMul(w, x) }}"""
    )
    assert "IsNaN" in ops(onnxlint.fix(model, **target(ML)).model)
    report = onnxlint.fix(model, unsafe_fixes=True, **target(ML))
    assert report.ok
    assert ("IsNaN" not in ops(report.model)) == is_dropped
