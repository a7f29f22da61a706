"""The rules and repairs for OpenVINO, QNN and WebGPU, and the CUDA prediction, against the real providers."""

import os
import random
import subprocess
import sys

import graph_generator
import provider_cases
import pytest
from observing import findings
from support import ROOT, onnxlint_cli, parse, sample, save

import onnxlint
from onnxlint.diagnosis.experiment import Experiment
from onnxlint.engine.fix import FixRequest, fix_model
from onnxlint.engine.job import Job
from onnxlint.facts import Facts
from onnxlint.model.model import Model

pytestmark = pytest.mark.skipif(
    not os.environ.get("ONNXLINT_TEST_PROVIDERS"),
    reason="set ONNXLINT_TEST_PROVIDERS=1 to install and run OpenVINO, QNN, WebGPU and CUDA",
)
SEEDS = int(os.environ.get("ONNXLINT_TEST_SEEDS", "12"))
MIXED = "g (float[1,3,8,8] x) => (float[1,3,8,8] y) { [first] a = MatMul(x, x) [also] s = Relu(a) [third] r = Tanh(s) [odd] b = Hardmax(r) [last] m = MatMul(r, b) [more] t = Tanh(m) [end] y = Relu(t) }"


@pytest.fixture(scope="module", params=["openvino", "qnn", "webgpu"])
def job(request):
    with Job({"ep": request.param, "config": False}) as shared:
        yield shared


def works(job, proto):
    """Whether it gives the CPU's results. A provider that takes nothing is no fault of the model's."""
    [target] = job.resolver.settings(None).targets
    seen = Experiment(job.runtimes, Facts(Model(proto)), [target], None).observe(target)
    return seen.ok or seen.session.uses_provider is False


def is_erratic(job, proto):
    return job.options["ep"] == "qnn" and bool(onnxlint.check(proto, ep="qnn", select="QNN005").findings)


def alarms(job, proto):
    return [
        found
        for found in findings(job, proto, job.resolver.settings(None).targets[0])
        if found.rule.code != "QNN003"
    ]


@pytest.mark.parametrize("family", provider_cases.FAMILIES, ids=lambda family: family.__name__)
def test_what_fails_on_the_provider_is_reported_and_runs_there_once_repaired(job, family):
    wrong, repairable = [], []
    for name, proto in sample(family(), 8):
        found = alarms(job, proto)
        if works(job, proto) == bool(found) and not is_erratic(job, proto):
            wrong.append((name, [each.rule.code for each in found]))
        elif found and all(each.problem.repair for each in found) and not is_erratic(job, proto):
            repairable.append((name, proto))
    for name, proto in sample(repairable, 2):
        report = fix_model(job, Model(proto), FixRequest())
        on_provider = {trial.status for trial in report.trials if trial.target.ep != "cpu"}
        if not report.ok or (on_provider != {"passed"} and family is not provider_cases.empties):
            wrong.append((name, report.failure, report.trials[-1:]))
    assert wrong == []


def test_a_repair_may_keep_the_minus_infinity_that_an_old_maxpool_loses():
    report = onnxlint.fix(dict(provider_cases.pools())["indices 2-D order 1"], ep="openvino")
    assert report.changes
    assert report.verified


def test_generated_graphs_give_the_results_of_the_cpu(job):
    graphs = {
        seed: graph_generator.valid_graph(random.Random(seed), control_flow=False) for seed in range(SEEDS)
    }
    wrong = [seed for seed, proto in graphs.items() if works(job, proto) == bool(alarms(job, proto))]
    assert [seed for seed in wrong if not is_erratic(job, graphs[seed])] == []


@pytest.mark.parametrize(("ep", "code"), [("openvino", "OVN001"), ("qnn", "QNN002"), ("webgpu", "WEB001")])
def test_from_the_command_line_a_model_fails_is_repaired_and_runs(ep, code):
    example = sorted((ROOT / "rules" / code).glob("fail_*"))[0]
    assert onnxlint_cli("probe", example, "--ep", ep, "--opt-level", "disable").code == 1
    [finding] = onnxlint_cli("check", example, "--ep", ep, "--probe", "--format", "json").findings
    assert (finding["code"], finding["evidence"]) == (code, "observed")
    assert onnxlint_cli("fix", example, "-o", "out.onnx", "--ep", ep).code == 0
    assert onnxlint_cli("probe", "out.onnx", "--ep", ep).code == 0


@pytest.mark.parametrize(
    ("ep", "release"),
    [("openvino", "1.24.1"), ("openvino", "1.22"), ("qnn", "1.32"), ("webgpu", "1.32"), ("webgpu", "1.29")],
)
def test_partitions_reads_the_real_placement(ep, release):
    report = onnxlint.partitions(parse(MIXED), ep=ep, ort=release)
    assert report.evidence == "observed"
    assert {node.name: node.partition for node in report.nodes} == {
        "first": 0,
        "also": 0,
        "third": 0,
        "odd": None,
        "more": 1,
        "last": 1,
        "end": 1,
    }


@pytest.mark.parametrize("ep", ["openvino", "webgpu"])
def test_fix_times_the_model_before_and_after_on_the_provider(ep):
    model = parse("g (float[n,64] x, float[64,64] w) => (float[n,64] y) { m = MatMul(x, w) y = Tanh(m) }")
    [speed] = onnxlint.fix(model, ep=ep, dims={"n": 8}).speeds
    assert speed.not_measured is None and speed.before > 0 and speed.after > 0


def test_a_silent_fall_back_to_the_cpu_is_a_failure():
    [(_, model)] = provider_cases.dynamic()
    assert {cell.verdict for cell in onnxlint.probe(model, ep="qnn").cells} == {"load"}
    assert "takes none of the nodes" in onnxlint.check(model, ep="qnn", probe=True).findings[0].message
    report = onnxlint.fix(model, ep="qnn", dims={"batch": 1})
    assert [trial.status for trial in report.trials if trial.target.ep == "qnn"] == ["passed", "passed"]


@pytest.mark.skipif(sys.platform != "linux", reason="other systems bring their own driver")
def test_a_missing_vulkan_driver_says_what_to_install(monkeypatch):
    monkeypatch.setenv("VK_ICD_FILENAMES", "absent.json")
    done = onnxlint_cli("probe", save(MIXED), "--ep", "webgpu")
    assert done.code == 2
    assert "chromium-common" in done.err


@pytest.mark.skipif(sys.platform != "linux", reason="the empty CUDA libraries are for Linux")
def test_the_cuda_prediction_is_the_real_providers_placement_and_fix_removes_the_fall_back():
    python = subprocess.check_output(
        [sys.executable, ROOT / "scripts/mock_cuda.py", "1.32"], text=True
    ).strip()

    def on_cpu(model, **target):
        return {
            node.name
            for node in onnxlint.partitions(model, ep="cuda", **target).nodes
            if node.partition is None
        }

    for example in sorted((ROOT / "rules/EP004").glob("*.onnxtxt")):
        assert on_cpu(example, ort="1.32") == on_cpu(example, python=python)
    example = ROOT / "rules/EP004/fail_no_kernel_for_type.onnxtxt"
    assert on_cpu(example, python=python)
    assert not on_cpu(onnxlint.fix(example, ep="cuda", ort="1.32").model, python=python)


def test_qnn_says_why_it_refuses_a_node_and_fix_searches_against_it():
    text = "g (float[1,8,16,16] x, float[8,8,3,3] k) => (float[1,8,14,14] y) { r = Relu(x) [soft] s = Softsign(r) y = Conv(s, k) }"
    report = onnxlint.partitions(parse(text), ep="qnn")
    assert [(n.name, n.reason) for n in report.nodes if n.partition is None] == [
        ("soft", "QNN has no Softsign")
    ]
    fixed = onnxlint.fix(parse(text), ep="qnn")
    [plan] = fixed.plans
    assert fixed.verified
    assert (plan.before.partitions, plan.after.partitions, plan.evidence) == (2, 1, "observed")
