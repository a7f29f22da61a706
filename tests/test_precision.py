"""True float16: the simulation, what `check` finds with it, its repair, and the conversion."""

from functools import cache

import numpy as np
import onnx
import pytest
from half_cases import (
    CONTROL_FLOW,
    FAULTS,
    FEEDS,
    HARMLESS,
    deviation,
    layers,
    on_reference,
    plainly_converted,
    with_weights,
)
from hypothesis import given
from hypothesis import strategies as st
from support import CPU, alarms, codes, dense, onnxlint_cli, ops, parse, run, save

import onnxlint
from onnxlint.facts import Facts
from onnxlint.facts.half import float_nodes, half_nodes, retypable, with_own_bodies
from onnxlint.model.model import Model
from onnxlint.precision.retyping import retyped, values_of
from onnxlint.releases import parse_version
from onnxlint.runtime.arithmetic import HalfArithmetic
from onnxlint.runtime.session import run_session
from onnxlint.runtime.true_half import in_true_half
from onnxlint.target import Target
from onnxlint.verify.half_runs import HalfRuns

CUDA = {"ep": "cuda", "inputs": FEEDS}
BOTH_WAYS = [FEEDS | {"flag": np.array(flag)} for flag in (True, False)]
every_fault = pytest.mark.parametrize("name", FAULTS)


def broken(name):
    return layers(*FAULTS[name][:2])


def simulated(runtimes, model, feeds, target=CPU):
    facts = with_own_bodies(Facts(Model(model)))
    copy = in_true_half(facts, half_nodes(facts), HalfArithmetic())
    result = run_session(runtimes, copy, target.at_level("disable"), [feeds])
    assert result.ok, result
    return list(result.outputs[0].values())


def types_in(model):
    return {tensor.name: tensor.data_type for tensor in model.graph.initializer}


@every_fault
def test_the_simulation_goes_wrong_as_the_reference_evaluator_does(runtimes, name):
    half = plainly_converted(broken(name))
    [got], [wanted] = simulated(runtimes, half, {"x": FEEDS["x"].astype(np.float16)}), on_reference(half)
    assert deviation(wanted, run(broken(name), **FEEDS)[0]) > 0.05
    np.testing.assert_array_equal(np.isfinite(got), np.isfinite(wanted))
    is_finite = np.isfinite(wanted)
    np.testing.assert_allclose(got[is_finite], wanted[is_finite], atol=0.05)


@pytest.mark.parametrize("release", [None, pytest.param("1.15.1", marks=pytest.mark.slow)])
def test_single_ops_round_exactly_as_in_numpy(runtimes, release):
    model = parse("g (float16[9] x) => (float16[9] y) { s = Mul(x, x) t = Add(s, x) y = Div(t, x) }")
    x = np.array([255, 256, 1e-4, 3e-4, 0.1, 45.3, -7.77, 2049, 1], np.float16)
    target = Target("cpu", parse_version(release)) if release else CPU
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal(simulated(runtimes, model, {"x": x}, target)[0], (x * x + x) / x)


@every_fault
def test_check_names_the_first_tensor_at_fault_and_passes_the_twin(name):
    body, harmful, harmless = FAULTS[name]
    report = onnxlint.check(plainly_converted(layers(body, harmful)), select="NUM", **CUDA)
    assert [(each.code, each.node, each.severity) for each in report.findings] == [("NUM004", "bad", "error")]
    assert not onnxlint.check(plainly_converted(layers(body, harmless)), **CUDA).findings


@pytest.mark.parametrize(
    ("name", "words"),
    [("square", "overflows"), ("vanishing square", "underflows"), ("positions", "20000 to 20015"), ("cancellation", "more digits")],
)  # fmt: skip
def test_the_finding_says_how_the_tensor_is_lost(name, words):
    [finding] = onnxlint.check(plainly_converted(broken(name)), select="NUM004", **CUDA).findings
    assert words in f"{finding.message} {finding.because}"


@pytest.mark.parametrize("name", HARMLESS)
def test_an_overflow_that_does_no_harm_is_no_finding(name):
    assert not onnxlint.check(plainly_converted(layers(*HARMLESS[name])), **CUDA).findings


def test_made_up_inputs_prove_only_what_any_input_does():
    report = onnxlint.check(plainly_converted(broken("square")), ep="cuda", select="NUM")
    assert codes(report) == ["NUM005"] and "--inputs" in report.findings[0].advice
    assert alarms(onnxlint.check(plainly_converted(broken("positions")), ep="cuda", select="NUM")) == [
        "NUM004"
    ]


@pytest.mark.parametrize(
    ("target", "is_lowered"),
    [
        ({"ep": "coreml"}, True),
        ({"ep": "coreml", "ep_options": {"ModelFormat": "MLProgram"}}, False),
        ({"ep": "qnn"}, True),
        ({"ep": "qnn", "ep_options": {"backend_type": "cpu"}}, False),
        ({"ep": "cuda"}, False),
    ],
)
def test_a_float32_model_is_rounded_only_where_the_target_does_that(target, is_lowered):
    report = onnxlint.check(broken("square"), inputs=FEEDS, select="NUM", **target)
    assert alarms(report) == (["NUM004"] if is_lowered else [])


def test_a_sum_inside_a_mean_overflows_only_where_the_provider_adds_in_float16():
    model = plainly_converted(
        layers("h = Abs(a) g = Mul(h, gain) [bad] m = ReduceMean<axes=[0]>(g) b = Div(m, gain)", 6000)
    )
    assert not onnxlint.check(model, select="NUM", **CUDA).findings
    [finding] = onnxlint.check(model, select="NUM", ep="webgpu", inputs=FEEDS).findings
    assert "the sum inside ReduceMean 'bad'" in finding.message


def test_any_sample_counts():
    samples = [{"x": FEEDS["x"] / 100}, FEEDS]
    model = plainly_converted(broken("square"))
    assert not onnxlint.check(model, ep="cuda", inputs=samples[:1]).findings
    assert "NUM004" in alarms(onnxlint.check(model, ep="cuda", inputs=samples))


@every_fault
def test_the_repair_is_right_on_the_reference_evaluator_and_keeps_the_products(name):
    half = plainly_converted(broken(name))
    assert not onnxlint.fix(half, **CUDA).ok
    report = onnxlint.fix(half, unsafe_fixes=True, **CUDA)
    assert report.ok and report.verified
    assert deviation(on_reference(report.model)[0], run(broken(name), **FEEDS)[0]) < 0.02
    facts = Facts(Model(report.model))
    assert {facts.types.dtype(node.output()) for node in facts.nodes_of("MatMul")[-2:]} == {"float16"}
    assert (report.model.graph.input, report.model.graph.output) == (half.graph.input, half.graph.output)


def test_a_product_that_overflows_is_rescaled_and_stays_float16():
    fixed = onnxlint.fix(plainly_converted(broken("scores")), unsafe_fixes=True, **CUDA).model
    facts = Facts(Model(fixed))
    assert {facts.types.dtype(node.output()) for node in facts.nodes_of("MatMul")} == {"float16"}


def test_for_a_neural_network_the_island_is_on_the_cpu():
    report = onnxlint.fix(broken("square"), unsafe_fixes=True, ep="coreml", inputs=FEEDS)
    assert report.verified
    places = {node.name: node.partition for node in onnxlint.partitions(report.model, ep="coreml").nodes}
    assert places["bad"] is None and places["y"] is not None


@every_fault
def test_the_conversion_is_right_on_the_reference_evaluator(name):
    report = onnxlint.fix(broken(name), precision="float16", **CUDA)
    assert report.ok and report.precision.half_share > 0.6
    assert deviation(on_reference(report.model)[0], run(broken(name), **FEEDS)[0]) < 0.02
    assert (report.model.graph.input, report.model.graph.output) == (
        broken(name).graph.input,
        broken(name).graph.output,
    )
    assert report.precision.kept and report.precision.casts <= 6


def test_a_sound_model_is_converted_whole_with_two_casts():
    report = onnxlint.fix(layers("b = Tanh(a)", 1), precision="float16", ep="cuda")
    assert ops(report.model) == ["Cast", "MatMul", "Tanh", "MatMul", "MatMul", "Cast"]
    assert types_in(report.model)["w1"] == onnx.TensorProto.FLOAT16
    assert any("made-up" in note for note in report.notes)
    assert not onnxlint.fix(report.model, precision="float16", ep="cuda").changes


@pytest.mark.parametrize(
    ("body", "gain", "other"),
    [
        ("n = Greater(a, count) m = Cast<to=1>(n) h = Mul(m, gain) s = Sub(a, h) b = Softmax(s)", 1e30, np.full((24, 16), 300)),
        ("q = Mul(a, a) v = ReduceMean<axes=[-1]>(q) e = Add(v, gain) s = Sqrt(e) b = Div(a, s)", 1e-8, np.zeros((24, 16))),
    ],
)  # fmt: skip
def test_masks_and_epsilons_hold_on_inputs_that_were_not_given(body, gain, other):
    fixed = onnxlint.fix(layers(body, gain), precision="float16", **CUDA).model
    assert np.isfinite(on_reference(fixed, {"x": other})[0]).all()


def test_what_the_target_has_no_float16_kernel_for_stays_float32():
    model = layers("s = Tanh(a) [rare] b = Asin(s)", 1)
    report = onnxlint.fix(model, precision="float16", **CUDA)
    assert any(
        "no float16 kernel on CUDA" in kept.reason and "rare" in kept.nodes for kept in report.precision.kept
    )
    assert "no node can" in onnxlint.fix(layers("b = Relu(a)", 1), precision="float16", ep="coreml").failure


def test_a_contrib_op_is_converted():
    model = with_weights(parse("g (float[24,16] x) => (float[24,16] y) { a = MatMul(x, w0) b = com.microsoft.Gelu(a) y = MatMul(b, w1) }", domains=["com.microsoft"]))  # fmt: skip
    assert ops(onnxlint.fix(model, precision="float16", **CUDA).model) == [
        "Cast",
        "MatMul",
        "Gelu",
        "MatMul",
        "Cast",
    ]


def test_branches_loops_and_functions_are_converted():
    report = onnxlint.fix(with_weights(parse(CONTROL_FLOW)), precision="float16", ep="cuda", inputs=BOTH_WAYS)
    assert report.precision.half_share == 1 and report.precision.casts == 4
    assert len(report.model.functions) == 1


def test_a_branch_that_no_sample_takes_stays_float32():
    report = onnxlint.fix(
        with_weights(parse(CONTROL_FLOW)), precision="float16", ep="cuda", inputs=BOTH_WAYS[0]
    )
    [kept] = [kept for kept in report.precision.kept if "none of the inputs takes" in kept.reason]
    assert "other" in kept.nodes and "taken" not in kept.nodes


@cache
def flow_facts():
    return with_own_bodies(Facts(Model(with_weights(parse(CONTROL_FLOW)))))


def test_ranges_are_measured_inside_a_loop(runtimes):
    facts = flow_facts()
    movable = retypable(facts, float_nodes(facts), "float")
    runs = HalfRuns(runtimes, facts, CPU, HalfArithmetic()).on(BOTH_WAYS)
    ranges = {value.name: found for value, found in runs.ranges(values_of(movable)).items()}
    steps = np.array([outputs["steps"] for outputs in runs.wanted])
    assert ranges["o"] == (steps.min(), steps.max())


@given(st.data())
def test_properties_any_choice_of_nodes_computes_what_its_simulation_does(runtimes, data):
    facts = flow_facts()
    movable = retypable(facts, float_nodes(facts), "float")
    half = {node: slots for node, slots in movable.items() if data.draw(st.booleans())}
    mixed = with_own_bodies(Facts(retyped(facts, half, "float16")))
    onnx.checker.check_model(mixed.model.proto, full_check=True)
    for feeds in BOTH_WAYS:
        planned = run_session(
            runtimes, in_true_half(facts, half, HalfArithmetic()), CPU.at_level("disable"), [feeds]
        )
        for got, wanted in zip(
            simulated(runtimes, mixed.model.proto, feeds), planned.outputs[0].values(), strict=True
        ):
            np.testing.assert_array_equal(got, wanted)
    # And back again.
    islands = retypable(mixed, [node for node in half_nodes(mixed) if data.draw(st.booleans())], "float16")
    back = retyped(mixed, islands, "float").proto
    onnx.checker.check_model(back, full_check=True)
    assert deviation(run(back, **BOTH_WAYS[0])[0], run(facts.model.proto, **BOTH_WAYS[0])[0]) < 0.01


def test_external_data_is_converted_and_the_original_stays(tmp_path):
    path = save(dense(256), "in/model.onnx", save_as_external_data=True, location="weights.bin")
    before = (tmp_path / "in/weights.bin").read_bytes()
    done = onnxlint_cli("fix", path, "-o", "out/half.onnx", "--precision", "float16", "--ep", "cuda")
    assert done.code == 0, done.out + done.err
    assert (tmp_path / "in/weights.bin").read_bytes() == before
    [data] = [file for file in (tmp_path / "out").iterdir() if file.name != "half.onnx"]
    assert data.stat().st_size < 0.6 * len(before)
    x = np.ones((1, 256), np.float32)
    assert deviation(run("out/half.onnx", x=x)[0], run(path, x=x)[0]) < 0.01


def test_a_tolerance_that_cannot_be_met_writes_nothing(tmp_path):
    done = onnxlint_cli(
        "fix", save(dense()), "-o", "out.onnx", "--precision", "float16", "--tolerance", "1e-6"
    )
    assert done.code == 1 and "cannot bear" in done.out
    assert not (tmp_path / "out.onnx").exists()


@pytest.mark.parametrize("options", [{"precision": "int8"}, {"tolerance": -1}, {"inputs": []}])
def test_bad_options_are_refused(options):
    with pytest.raises(onnxlint.UsageError):
        onnxlint.fix(dense(), **{"precision": "float16", **options})
