"""An error hides only what shares its cause, whatever the user makes of that error."""

from pathlib import Path

import numpy as np
import pytest
from support import ROOT, alarms, codes, onnxlint_cli, parse, save

import onnxlint
from onnxlint.engine.job import Job
from onnxlint.engine.lint import Linter
from onnxlint.model.model import Model

CUSTOM = "[mine] y = my.Op(x)"
NO_KERNEL = "[pick] z = Where(c, a, b)"  # for bool, on 1.18
INTERFACE = "g (float[4] x, bool[4] c, bool[4] a, bool[4] b) => (float[4] y, bool[4] z)"
# The optimizer makes the Clip give wrong values, and the Gather fails on the given inputs.
TWO_FAULTS = """g (float[4] x, float m, int64[1] at) => (float[1] z) <float low = {-2}> {
    high = Relu(m) y = Clip(x, low, high) [look] z = Gather(y, at) }"""
MIXED = "[smaller] m = Min(wide, narrow)"


@pytest.mark.parametrize(
    "probe", [[], pytest.param(["--probe"], marks=pytest.mark.slow)], ids=["static", "probe"]
)
@pytest.mark.parametrize(
    "settings", ["", '[[ignore-nodes]]\nnodes = ["mine"]', '[severity]\nKRN002 = "info"']
)
def test_an_unrelated_error_is_reported(settings, probe):
    Path("onnxlint.toml").write_text(settings)
    path = save(parse(f"{INTERFACE} {{ {CUSTOM} {NO_KERNEL} }}", domains=["my"]))
    done = onnxlint_cli("check", path, "--ort", "1.18", *probe, "--format", "json")
    errors = [finding["code"] for finding in done.findings if finding["severity"] == "error"]
    assert errors == (["KRN003"] if settings else ["KRN002", "KRN003"])


def test_an_error_downstream_is_reported_unless_it_follows_from_the_first():
    head = "g (int16[4] wide, int8[4] narrow, bool[4] a, bool[4] b)"
    follows = parse(f"{head} => (int16[4] z) {{ {MIXED} z = Relu(m) }}")
    apart = parse(f"{head} => (bool[4] z) {{ {MIXED} c = Cast<to = 9>(m) {NO_KERNEL} }}")
    assert "KRN003" in codes(onnxlint.check(follows, ort="1.18", select=["KRN"]))
    assert alarms(onnxlint.check(follows, ort="1.18")) == ["TYP001"]
    assert alarms(onnxlint.check(apart, ort="1.18")) == ["TYP001", "KRN003"]


def test_an_opset_that_is_too_new_hides_only_the_kernels_that_it_takes_away():
    text = f"g (float16[4] x, bool[4] c, bool[4] a, bool[4] b) => (float16[4] y, bool[4] z) {{ y = Neg(x) {NO_KERNEL} }}"
    report = onnxlint.check(parse(text, opset=24), ort="1.18")
    assert [(finding.code, finding.node) for finding in report.findings] == [
        ("KRN001", None),
        ("KRN003", "pick"),
    ]


def test_a_session_failure_is_reported_beside_an_error_that_does_not_explain_it():
    feeds = {"x": np.ones(4, np.float32), "m": np.ones((), np.float32), "at": np.array([9])}
    model = parse(TWO_FAULTS)
    report = onnxlint.check(model, probe=True, inputs=feeds)
    assert [(f.code, f.severity) for f in report.findings] == [("OPT001", "error"), ("RUN001", "error")]


def test_a_session_that_stops_at_an_ignored_error_is_a_note():
    model = parse(f"g (float[4] x) => (float[4] y) {{ {CUSTOM} }}", domains=["my"])
    assert codes(onnxlint.check(model, probe=True)) == ["KRN002"]
    Path("onnxlint.toml").write_text('[[ignore-nodes]]\nnodes = ["mine"]')
    [note] = onnxlint.check(model, probe=True).findings
    assert (note.code, note.severity) == ("RUN001", "info")


def test_an_error_does_not_hide_the_budget():
    example = ROOT / "rules/EP007/fail_two_partitions.onnxtxt"
    model = parse(example.read_text())
    model.graph.node.add(op_type="Op", domain="my", input=[model.graph.input[0].name], output=["extra"])
    model.opset_import.add(domain="my", version=1)
    Path("onnxlint.toml").write_text("max-partitions = 1")
    assert alarms(onnxlint.check(model, ep="coreml")) == ["KRN002", "EP007"]


def test_fix_repairs_what_lies_behind_an_ignored_error():
    Path("onnxlint.toml").write_text('[[ignore-nodes]]\nnodes = ["mine"]')
    model = parse(f"{INTERFACE} {{ {CUSTOM} {NO_KERNEL} }}", domains=["my"])
    with Job({"ort": "1.18"}) as job:
        settings = job.settings(Model(model))
        found = Linter(Model(model), settings, job.runtimes).find_to_repair(settings.rules, unsafe=False)
    assert [item.rule.code for item in found] == ["KRN003"]


def test_a_rule_that_trips_over_a_broken_node_does_not_stop_the_check():
    text = "g (float[1,1,4,4] x) => (float[1,1,4,4] y) { y = MaxPool<kernel_shape = 3, pads = 1>(x) }"
    report = onnxlint.check(parse(text))
    assert alarms(report) == ["TYP006"]
