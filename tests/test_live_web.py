"""The web rules and their repairs in the real onnxruntime-web, under Node and in Chromium."""

import json
import os
import time
import urllib.error
import urllib.request

import numpy as np
import pytest
import sweep_web
import web_cases
from generate_catalogue import NO_FIX, flags_of
from onnx import numpy_helper
from support import ROOT, onnxlint_cli, parse, save

from onnxlint.engine.job import Job
from onnxlint.model.model import Model
from onnxlint.model.read import read_model
from onnxlint.providers.web.server import Server

EXTENT = os.environ.get("ONNXLINT_TEST_WEB")
pytestmark = pytest.mark.skipif(
    not EXTENT, reason="set ONNXLINT_TEST_WEB=all, or sample, to install onnxruntime-web and run it"
)
STEP = 12 if EXTENT == "sample" else 1
CASES = [(case, build) for case in web_cases.CASES for build in case.builds][::STEP]
# The others need 5 GB, or an adapter without shader-f16.
EXAMPLES = sorted(path for code in (3, 4, 5, 6, 7, 10) for path in ROOT.glob(f"rules/WEB{code:03}/*.onnxtxt"))


@pytest.fixture(scope="module")
def jobs():
    """For a target, a job with a browser and one without. They share their processes among the tests."""
    made = {}

    def of(ep, build):
        options = {"config": False, "ep": ep, "build": build, "timeout": 60}
        if (ep, build) not in made:
            made[ep, build] = Job(options), Job({**options, "browser": "none"})
        return made[ep, build]

    yield of
    for pair in made.values():
        for job in pair:
            job.runtimes.close()


@pytest.mark.parametrize(("case", "build"), CASES, ids=lambda each: getattr(each, "fault", each))
def test_a_fault_is_real_and_its_repair_runs(jobs, case, build):
    job, without_browser = jobs("webgpu", build)
    bad, good = (Model(case.model(is_bad=is_bad)) for is_bad in (True, False))
    assert sweep_web.verdict(job, None, bad, None) == ("found", "")
    assert sweep_web.verdict(job, None, good, None) == ("works", "")
    if case.fault not in web_cases.WITHOUT_REPAIR:
        assert sweep_web.verdict(job, without_browser, bad, None) == ("repaired", "")


@pytest.mark.parametrize("example", EXAMPLES[:: STEP // 3 or 1], ids=lambda p: f"{p.parent.name}/{p.stem}")
def test_an_example_does_what_its_name_says_and_its_repair_runs(jobs, example):
    flags = dict(zip(flags_of(example)[::2], flags_of(example)[1::2], strict=True))
    job, without_browser = jobs(flags["--ep"], flags.get("--build"))
    model, fails = read_model(example), example.name.startswith("fail")
    assert sweep_web.verdict(job, None, model, None) == ("found" if fails else "works", "")
    if fails and NO_FIX not in example.read_text(encoding="utf-8"):
        assert sweep_web.verdict(job, without_browser, model, None) == ("repaired", "")


def test_fix_verifies_under_node_with_external_data():
    proto = parse("g (float[2,3] x) => (float[2,3] y) <float[2,9] a> { a = Add (x, w) y = Relu (a) }")
    weights = np.arange(6, dtype=np.float32).reshape(2, 3)
    proto.graph.initializer.append(numpy_helper.from_array(weights, "w"))
    path = save(proto, save_as_external_data=True, location="w.bin", size_threshold=0)
    assert onnxlint_cli("probe", path, "--ep", "wasm").code == 1
    [report] = onnxlint_cli("fix", path, "-o", "out.onnx", "--ep", "wasm", "--format", "json").files
    assert report["verified"]
    assert onnxlint_cli("probe", "out.onnx", "--ep", "wasm").code == 0


def test_the_page_is_served_on_loopback_and_only_under_its_secret(tmp_path):
    (tmp_path / "file").write_bytes(b"weights")
    server = Server({"file": tmp_path / "file"})
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        assert server.server_address[0] == "127.0.0.1"
        assert opener.open(f"{server.address}file").read() == b"weights"
        with pytest.raises(urllib.error.HTTPError):
            opener.open(f"http://127.0.0.1:{server.server_port}/file")
    finally:
        server.stop()


def test_replies_keep_their_order_on_a_busy_machine():
    class SlowAtFirst(list):
        def put(self, message):
            time.sleep(0.3 if message.header["run"] == 0 else 0)
            self.append(message.header["run"])

    server = Server({})
    server.replies = SlowAtFirst()
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        for run in range(2):
            text = json.dumps({"run": run}).encode()
            opener.open(f"{server.address}reply", len(text).to_bytes(4, "little") + text).read()
        assert server.replies == [0, 1]
    finally:
        server.stop()
