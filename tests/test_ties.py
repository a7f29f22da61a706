"""Near ties that half precision flips, and providers that take no node."""

import os
from dataclasses import replace

import numpy as np
import pytest
from support import onnxlint_cli, parse, run, save

import onnxlint
from onnxlint.diagnosis.experiment import Experiment
from onnxlint.engine.job import Job
from onnxlint.facts import Facts
from onnxlint.model.model import Model
from onnxlint.verify.compare import Difference
from onnxlint.verify.judge import Judge
from onnxlint.verify.repairs import Models, Step, Verifier
from onnxlint.verify.ties import is_flipped_tie

live = pytest.mark.skipif(
    not os.environ.get("ONNXLINT_TEST_PROVIDERS"),
    reason="set ONNXLINT_TEST_PROVIDERS=1 to install and run OpenVINO, QNN, WebGPU and CUDA",
)
CHOICES = {
    "ArgMax": "(int64[n,1] y) { y = ArgMax<axis=1>(x) }",
    "ArgMin": "(int64[n] y) { y = ArgMin<axis=-1, keepdims=0>(x) }",
    "TopK": "(int64[n,4] y, float[n,4] v) <int64[1] k = {4}> { v, y = TopK(x, k) }",
    "Greater": "(bool[n,16] y) <float edge = {3.0001}> { y = Greater(x, edge) }",
    "Floor": "(float[n,16] y) { y = Floor(x) }",
    "Cast": "(int32[n,16] y) { y = Cast<to=6>(x) }",
}
NOT_TAKEN = "g (float[n,8] x) => (float[n,8] y) { a = Hardmax(x) y = Hardmax(a) }"


def choosing(op):
    return parse(f"g (float[n,16] x) => {CHOICES[op]}")


def close_scores():
    """Each row has two highest and two lowest values that float16 cannot tell apart."""
    x = np.random.default_rng(0).uniform(-2, 2, (8, 16)).astype(np.float32)
    x[:, :4] = [2.9999, 3.0002, -2.9999, -3.0002]
    x[::2, :4] = [3.0002, 2.9999, -3.0002, -2.9999]
    return x


def is_excused(model, x, got):
    control = {"x": x, "y": run(model, x=x)[0]}
    assert not np.array_equal(got, control["y"])
    return is_flipped_tie(Facts(Model(model)), "y", np.asarray(got, control["y"].dtype), control)


@pytest.mark.parametrize("op", CHOICES)
def test_what_rounding_to_half_precision_changes_is_a_flipped_tie(op):
    model, x = choosing(op), close_scores()
    assert is_excused(model, x, run(model, x=x.astype(np.float16).astype(np.float32))[0])


@pytest.mark.parametrize("op", CHOICES)
def test_one_wrong_element_among_flipped_ties_is_not_excused(op):
    model, x = choosing(op), close_scores()
    rounded = x.astype(np.float16).astype(np.float32)
    rounded[-1, -1] = -9 if op == "ArgMin" else 9
    assert not is_excused(model, x, run(model, x=rounded)[0])


@pytest.mark.parametrize(
    ("op", "row", "got"),
    [
        ("ArgMax", [0, 1, 1, 0], [[2]]),  # the first one of a mask
        ("ArgMax", [3.1, 3.14, 0, 0], [[0]]),
        ("ArgMax", [3.1, 0, 0, 3.1], [[-1]]),
        ("ArgMax", [3.1, 0, 0, 3.1], [[4]]),
        ("ArgMax", [np.inf, 3.1, 0, 0], [[1]]),
        ("TopK", [3.1, 3.1, 3.1, 3.1], [[0, 0, 2, 3]]),
        ("Cast", [2049, 0, 0, 0], [[2048, 0, 0, 0]]),
        ("Cast", [2.7, 0, 0, 0], [[3, 0, 0, 0]]),
    ],
)
def test_what_is_no_near_tie_is_not_excused(op, row, got):
    model = parse(f"g (float[n,16] x) => {CHOICES[op]}".replace("16", "4"))
    assert not is_excused(model, np.array([row], np.float32), got)


def test_integers_are_never_near():
    model = parse("g (int32[1,2] x) => (int64[1,1] y) { y = ArgMax<axis=1>(x) }")
    assert not is_excused(model, np.array([[49406, 49407]], np.int32), [[0]])


@live
@pytest.mark.parametrize("op", ["ArgMax", "ArgMin", "TopK", "Greater", "Floor"])
def test_fix_passes_where_a_real_provider_flips_near_ties(op):
    report = onnxlint.fix(choosing(op), ep="qnn", dims={"n": 8}, inputs={"x": close_scores()})
    assert report.failure is None
    trial = report.trials[-1]
    assert (trial.target.ep, trial.status) == ("qnn", "passed")
    assert "half precision flips near ties in 'y'" in trial.detail


@live
def test_flipped_ties_in_the_original_do_not_excuse_a_wrong_index():
    model = Model(parse("g (float[8,16] x) => (int64[8,1] y) { y = ArgMax<axis=1>(x) }"))
    with Job({"ep": "qnn", "config": False}) as job:
        [target] = job.resolver.settings(None).targets
        experiment = Experiment(job.runtimes, Facts(model), [target], {"x": close_scores()})
        seen = experiment.observe(target)
        assert seen.divergence.ties == ("y",)
        judge = Judge(job.runtimes, experiment.facts, model, experiment.control, has_real_inputs=True)
        assert (
            judge.noise_like(Difference(1, seen.difference.relative, "y", in_integers=True), target) is None
        )


@live
def test_an_index_that_a_real_provider_gets_wrong_fails():
    """In float16 both scores are infinite, although they are far apart."""
    x = close_scores()
    x[:2, :2] = [[1e5, 9e5], [9e5, 1e5]]
    report = onnxlint.fix(choosing("ArgMax"), ep="qnn", dims={"n": 8}, inputs={"x": x})
    assert report.failure
    assert "ArgMax 'y' is the first to give wrong values" in report.remaining.findings[0].message


@live
def test_fix_says_that_the_model_ran_on_the_cpu_where_the_provider_takes_no_node():
    done = onnxlint_cli("fix", save(NOT_TAKEN), "-o", "out.onnx", "--ep", "qnn", "--dim", "n=2")
    said = " ".join((done.out + done.err).split())
    assert done.code == 0
    assert "the provider takes no node, so the model ran on the CPU" in said
    assert "verified on CPU" in said
    assert "verified on CPU and" not in said


@live
def test_a_prediction_that_the_provider_does_not_bear_out_is_a_notice():
    facts = Facts(Model(parse(NOT_TAKEN.replace("n,", "2,"))))
    models = Models(facts, [Step(facts.model, [], has_errors=False)], facts, None)
    with Job({"ep": "qnn", "config": False}) as job:
        targets = job.resolver.settings(None).targets
        predicted = replace(models, rewritten_for=targets)
        trials = Verifier(job.runtimes, predicted, targets, lambda _: True, None).verify()
    assert [trial.status for trial in trials] == ["passed", "passed", "not run", "not run"]
    assert "although the changes were predicted to put nodes on the provider" in trials[-1].detail


@live
@pytest.mark.parametrize(("first", "status"), [("Hardmax", "not run"), ("Tanh", "passed")])
def test_split_says_which_stages_ran_on_the_cpu(first, status):
    model = save(NOT_TAKEN.replace("Hardmax(x)", f"{first}(x)"))
    report = onnxlint.split(model, "stages", at=["a"], ep="qnn", dims={"n": 2})
    assert report.failure is None
    assert report.trials[-1].status == status
    assert "ran on the CPU" in report.trials[-1].detail
