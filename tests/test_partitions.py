"""The recordings are from ONNX Runtime's own CoreML provider code, built for Linux at each release named."""

import base64
import gzip
import json
from collections import Counter

import onnx
import pytest
from support import DETECTOR, ML_PROGRAM, ROOT, onnxlint_cli, parse

import onnxlint
from onnxlint import releases
from onnxlint.facts import Facts
from onnxlint.model.model import Model
from onnxlint.providers.coreml import planner
from onnxlint.target import Target

with gzip.open(ROOT / "tests/data/coreml_recordings.jsonl.gz", "rt") as lines:
    RECORDED = [json.loads(line) for line in lines]


def summarize(placed):
    return Counter((op, partition is None) for op, partition in placed), len({p for _, p in placed} - {None})


def recorded_targets():
    for name in sorted({target for case in RECORDED for target in case["truth"]}):
        is_much_like_another = name.startswith(("1.23/NeuralNetwork", "1.22/MLProgram/", "1.23/MLProgram/"))
        yield pytest.param(name, marks=[pytest.mark.slow] if is_much_like_another else [])


@pytest.mark.parametrize("name", list(recorded_targets()))
def test_prediction_equals_the_recording(name, runtimes):
    version, model_format, *rest = name.split("/")
    options = (("ModelFormat", model_format), *[("RequireStaticInputShapes", "1")] * ("static" in rest))
    target = Target("coreml", releases.select(version, None)[0], options)
    for case in (case for case in RECORDED if name in case["truth"]):
        truth, proto = case["truth"][name], onnx.ModelProto.FromString(base64.b64decode(case["model"]))
        plan = planner.plan(runtimes, Facts(Model(proto)), target)
        assert plan.outcome == truth["outcome"], case["name"]
        if plan.outcome == "ok":
            placed = [(node.op_type, plan.partition_of.get(node)) for node in plan.view.facts.graph.nodes]
            assert summarize(placed) == summarize([(op, p) for op, _, p in truth["nodes"]]), case["name"]


def test_every_cpu_node_has_a_reason_and_the_dim_is_the_first_cause():
    done = onnxlint_cli(
        "partitions", DETECTOR, "--ep", "CoreMLExecutionProvider", "--ort", "1.18", "--format", "json"
    )
    [report] = done.files
    assert (done.code, report["outcome"]) == (1, "crash")
    assert all((node["partition"] is None) == bool(node["reason"]) for node in report["nodes"])
    assert (
        report["causes"][0]["message"]
        == "dim 'batch' keeps 2 nodes off CoreML; pinning it gives 1 partition, not 2"
    )


def test_subgraphs_are_taken_only_on_request():
    model = parse(
        """g (bool c, float[2] x) => (float[2] y) { y = If(c) <
            then_branch = a () => (float[2] t) { t = Relu(x) }, else_branch = b () => (float[2] e) { e = Tanh(x) }> }"""
    )
    assert onnxlint.partitions(model, ep="coreml").partitions == 0
    assert onnxlint.partitions(model, ep="coreml", ep_options={"EnableOnSubgraphs": 1}).partitions == 2


def test_offline_without_the_release_is_marked_approximate(monkeypatch, tmp_path):
    monkeypatch.setenv("ONNXLINT_CACHE_DIR", str(tmp_path))
    notices = []
    report = onnxlint.partitions(DETECTOR, ep="coreml", ort="1.18", offline=True, notify=notices.append)
    assert report.outcome == "crash" and "not in the cache" in report.approximate
    assert "approximate" in notices[0]


def test_nodes_keep_the_users_names_after_fusion():
    model = parse(
        """g (float[1,2] x) => (float[1,2] y) <float[2,2] w = {1, 2, 3, 4}, float[2] b = {1, 2}> {
            [project] p = MatMul(x, w) [shift] s = Add(p, b) [wave] y = Atan(s) }"""
    )
    nodes = onnxlint.partitions(model, **ML_PROGRAM).nodes
    assert [(n.name, n.op_type, n.partition) for n in nodes] == [("shift", "Gemm", 0), ("wave", "Atan", None)]
