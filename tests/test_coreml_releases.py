"""Where the CoreML provider differs from one release to the next, and the way out that the user is given."""

import pytest
from support import ML_PROGRAM, ROOT, alarms, onnxlint_cli, ops, parse, save

import onnxlint
from onnxlint import releases
from onnxlint.facts import Facts
from onnxlint.model.model import Model
from onnxlint.providers.coreml.asking import takes
from onnxlint.providers.coreml.setup import Setup
from onnxlint.target import Target

HALF = """g (float16[1,1,4,4] x) => (float16[1,1,4,4] y) <float16[1,1,1,1] w = {16384}> {
    [conv] c = Conv<pads = [0, 0, 0, 0]>(x, w) s = Sigmoid(c) y = Mul(c, s) }"""
FLAGS = ("--ep", "coreml", "--ep-option", "ModelFormat=MLProgram")


def minors_that_take(text, model_format, opset=17):
    facts = Facts(Model(parse(text, opset)))
    targets = (Target("coreml", release, (("ModelFormat", model_format),)) for release in releases.KNOWN[1:])
    return [target.release.minor for target in targets if takes(facts, facts.nodes[-1], Setup.of(target))]


def since(minor):
    return list(range(minor, releases.NEWEST.minor + 1))


@pytest.mark.parametrize(
    ("text", "minors"),
    [
        ("g (float16[2] x) => (float16[2] y) { y = Add(x, x) }", [20, 21, *since(24)]),
        ("g (int64[2] x) => (int64[2] y) { y = Add(x, x) }", since(24)),
        # These builders test the type themselves, outside the guard.
        ("g (float16[N] x) => (int64[1] y) { y = Shape(x) }", since(21)),
        (
            "g (float16[2] x) => (float16[1] y) <int64[1] a = {0}, int64[1] b = {1}> { y = Slice(x, a, b) }",
            since(20),
        ),
    ],
)
def test_an_mlprogram_takes_float16_and_int64_on_some_releases(text, minors):
    assert minors_that_take(text, "MLProgram") == minors


@pytest.mark.parametrize(
    ("text", "minors"),
    [
        # A weight that the caller may override.
        (
            "g (float[1,1] x, float[1,1] w) => (float[1,1] y) <float[1,1] w = {2}> { y = MatMul(x, w) }",
            [16, 17],
        ),
        ('g (float[2] x) => (float[2] y) <float top = {6}> { y = Clip(x, "", top) }', since(18)),
        (
            "g (float[1,1] x) => (float[1,2] y) <float[1,2] w = {1, 2}, float b = {1}> { y = Gemm(x, w, b) }",
            since(18),
        ),
    ],
)
def test_the_oldest_releases_have_their_own_conditions(text, minors):
    assert minors_that_take(text, "NeuralNetwork") == minors


@pytest.mark.parametrize("command", ["check", "partitions", "fix"])
def test_every_command_names_the_cures_for_refused_float16_once(command):
    done = onnxlint_cli(command, save(HALF), *FLAGS, "--ort", "1.22")
    assert "refuses float16" in done.out
    assert done.out.count("use a float32 model, or ONNX Runtime 1.24.1 or later, or 1.21") == 1


def test_refused_float16_is_one_warning_and_fix_can_bring_the_model_back():
    assert alarms(onnxlint.check(parse(HALF), ort="1.23", **ML_PROGRAM)) == ["CML013"]
    fixed = onnxlint.fix(parse(HALF), ort="1.23", unsafe_fixes=True, **ML_PROGRAM)
    nodes = onnxlint.partitions(fixed.model, ort="1.23", **ML_PROGRAM).nodes
    assert fixed.verified and {n.op_type for n in nodes if n.partition == 0} >= {"Conv", "Sigmoid", "Mul"}


def test_the_other_format_is_advised_with_the_release_in_which_it_helps():
    report = onnxlint.partitions(parse(HALF), ep="coreml", ort="1.22")
    assert report.alternative.startswith(
        "ModelFormat=MLProgram on ONNX Runtime 1.24.1 or later would do better"
    )


def test_float16_that_would_be_refused_anyway_is_not_blamed_on_the_release():
    model = parse("g (float16[N,2] x) => (float16[?] y) <int64[1] s = {-1}> { y = Reshape(x, s) }")
    assert not alarms(onnxlint.check(model, ort="1.22", **ML_PROGRAM))


@pytest.mark.parametrize(
    ("number", "model_format", "outcome"),
    [
        (2**31 - 1, "MLProgram", "ok"),
        (2**31, "MLProgram", "error"),
        (2**40, "NeuralNetwork", "ok"),
        (2**24 + 1, "NeuralNetwork", "error"),
    ],
)
def test_an_integer_constant_must_fit_the_type_that_core_ml_stores_it_in(number, model_format, outcome):
    model = parse(f"g (int64[2] x) => (int64[2] y) <int64[2] ids = {{1, {number}}}> {{ y = Gather(ids, x) }}")
    assert (
        onnxlint.partitions(model, ep="coreml", ep_options={"ModelFormat": model_format}).outcome == outcome
    )


def test_a_barrier_against_the_optimizer_does_not_crash_the_provider():
    fixed = onnxlint.fix(ROOT / "rules/OPT001/fail_relu_as_clip_bound.onnxtxt", **ML_PROGRAM)
    assert fixed.verified and "Max" in ops(fixed.model)
    assert onnxlint.partitions(fixed.model, **ML_PROGRAM).outcome == "ok"
