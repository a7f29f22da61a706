"""The rules for onnxruntime-web, with no browser. test_live_web.py holds the same cases against the real one."""

import numpy as np
import onnx
import pytest
import web_cases
from support import codes, onnxlint_cli, parse, run, save

import onnxlint
from onnxlint.facts import Facts
from onnxlint.model.model import Model
from onnxlint.providers.web.faults import JSEP_FAULTS, NATIVE_FAULTS
from onnxlint.releases import installed
from onnxlint.rules.web import too_large

TABLES = {"web": JSEP_FAULTS, "web/webgpu": NATIVE_FAULTS}
# The installed release stands in for the package's own, so that nothing is downloaded.
HERE = {"ort": str(installed()), "offline": True, "browser": "none"}
FLAGS = ("--ort", HERE["ort"], "--offline", "--browser", "none")
CONV = "g (float[1,1,4,4] x, float[2,1,3,3] w) => (float[1,2,2,2] y) { [conv] y = Conv (x, w) }"


def faults(build, proto):
    facts = Facts(Model(proto))
    return {fault.name for node in facts.nodes for fault in TABLES[build].of(facts, node)}


def test_every_fault_has_a_case():
    for build, table in TABLES.items():
        assert table.names() == {case.fault for case in web_cases.CASES if build in case.builds}


@pytest.mark.parametrize("case", web_cases.CASES, ids=lambda case: case.fault)
def test_a_fault_is_found_in_its_model_and_not_in_the_near_one(case):
    for build in case.builds:
        assert case.fault in faults(build, case.model(is_bad=True))
        assert not faults(build, case.model(is_bad=False))


@pytest.mark.slow
@pytest.mark.parametrize("case", web_cases.CASES, ids=lambda case: case.fault)
def test_a_repair_keeps_the_results_on_the_cpu(case):
    options = {"ep": "webgpu", "build": case.builds[0], "ignore": "EP004", **HERE}
    report = onnxlint.fix(case.model(is_bad=True), **options)
    assert report.verified == (case.fault not in web_cases.WITHOUT_REPAIR), report


def test_a_finding_names_the_other_build_only_if_the_whole_model_works_there():
    [finding] = onnxlint.check(parse(CONV), ep="webgpu", build="web", select="WEB", **HERE).findings
    assert "--build web/webgpu" in finding.advice
    with_double = CONV.replace("=> (", "=> (double[2,1,3,3] d, ").replace("[conv]", "d = Cast <to = 11> (w)")
    [finding] = onnxlint.check(parse(with_double), ep="webgpu", build="web", select="WEB", **HERE).findings
    assert finding.advice is None


def test_webgpu_without_a_build_is_still_the_desktop_plugin():
    assert "WEB003" not in codes(onnxlint.check(parse(CONV), ep="webgpu", offline=True))


def test_another_release_is_taken_for_the_known_one_with_a_notice():
    done = onnxlint_cli("check", save(parse(CONV)), "--ep", "wasm", "--ort", "1.22", "--static")
    assert done.code == 0
    assert "knows onnxruntime-web 1.31" in done.out + done.err


def test_a_build_that_does_not_exist_is_an_error_that_lists_them():
    done = onnxlint_cli("check", save(parse(CONV)), "--ep", "webgpu", "--build", "webgl")
    assert done.code == 2
    assert "web/webgpu" in done.err


def test_partitions_says_what_falls_back_and_starts_no_browser():
    proto = parse("g (float[4] x) => (float[4] y) { a = Abs (x) [top] y = Max (a, x) }")
    flags = ("--ep", "webgpu", "--build", "web", *FLAGS, "--format", "json")
    [report] = onnxlint_cli("partitions", save(proto), *flags).files
    assert [(n["name"], n["reason"]) for n in report["nodes"] if n["partition"] is None] == [
        ("top", "WebGPU has no Max")
    ]


def test_without_a_browser_a_fix_says_not_run_and_why():
    report = onnxlint.fix(parse(CONV), ep="webgpu", build="web", **HERE)
    [trial] = [trial for trial in report.trials if trial.status == "not run"]
    assert report.verified
    assert "no browser" in trial.detail


def test_without_node_the_probe_says_what_to_install(monkeypatch):
    monkeypatch.setattr("onnxlint.providers.web.package.shutil.which", lambda name: None)
    done = onnxlint_cli("probe", save(parse(CONV)), "--ep", "wasm", *FLAGS)
    assert "not run" in done.err
    assert "Node.js" in done.err


def test_the_columns_that_replace_a_zipmap_are_its_labels_in_order():
    text = """g (float[N,2] x) => (seq(map(int64, float)) y) {
        p = Softmax (x) y = ai.onnx.ml.ZipMap <classlabels_int64s = [7, 3]> (p) }"""
    proto, x = parse(text, domains=["ai.onnx.ml"]), np.array([[0, 1], [2, 0]], np.float32)
    assert onnxlint.fix(proto, ep="wasm", **HERE).failure
    report = onnxlint.fix(proto, "out.onnx", ep="wasm", unsafe_fixes=True, **HERE)
    assert "'7' and '3'" in report.changes[0].summary
    [maps], [tensor] = run(proto, x=x), run(onnx.load("out.onnx"), x=x)
    assert tensor.tolist() == [[row[7], row[3]] for row in maps]


def test_a_type_whose_width_matters_is_not_substituted():
    proto = parse("g (uint16[2] x) => (uint16[2] y) { y = BitwiseNot (x) }", 18)
    [finding] = onnxlint.check(proto, ep="wasm", build="web/webgpu", select="WEB", **HERE).findings
    assert (finding.code, finding.fix) == ("WEB005", None)


@pytest.mark.parametrize(
    ("limit", "words"), [("LARGEST_FILE", "the file takes"), ("MEMORY", "the weights take")]
)
def test_a_model_over_a_limit_is_reported(monkeypatch, limit, words):
    path = save(parse("g (float[2] x) => (float[2] y) <float[2] w = {1, 2}> { y = Add (x, w) }"))
    assert "WEB008" not in codes(onnxlint.check(path, ep="wasm", cache=False, **HERE))
    monkeypatch.setattr(too_large, limit, 8)
    [finding] = onnxlint.check(path, ep="wasm", select="WEB008", cache=False, **HERE).findings
    assert finding.message.startswith(words)


def test_no_rewrite_brings_a_fault_onto_the_gpu():
    text = """g (uint8[6] a, uint8[6] b) => (uint8[6] y) <float s = {0.1}, uint8 z = {3}> {
        y = com.microsoft.QLinearAdd (a, s, z, b, s, z, s, z) }"""
    proto = parse(text, domains=["com.microsoft"])
    report = onnxlint.fix(proto, ep="webgpu", build="web", unsafe_fixes=True, **HERE)
    assert (report.changes, report.failure) == ((), None)


def test_a_repair_that_would_cause_an_early_upload_is_not_written():
    text = """g (uint8[6] a, uint8[6] b) => (float[6] y) <float s = {0.1}, uint8 z = {3}> {
        p = DequantizeLinear (a, s, z) q = DequantizeLinear (b, s, z) y = Add (p, q) }"""
    assert "WEB010" in onnxlint.fix(parse(text), ep="webgpu", build="web", **HERE).failure


def test_an_early_upload_is_found_after_a_node_that_gets_another_layout():
    text = """g (float[1,4,4,4] x, float[1,2,2,2] grid, float k) => (float[1,4,2,2] y, float[1,4,4,4] z) {
        y = GridSample (x, grid) low = Min (k, x) less = Abs (low) z = Min (less, x) }"""
    assert "WEB010" in codes(onnxlint.check(parse(text), ep="webgpu", build="web", **HERE))
