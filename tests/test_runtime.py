import sys
from pathlib import Path

import numpy as np
import pytest
from support import CPU, codes, dense, onnxlint_cli, parse, save

import onnxlint
from onnxlint import releases
from onnxlint.model.model import Model
from onnxlint.runtime.runtimes import Runtimes
from onnxlint.runtime.session import run_session
from onnxlint.verify.compare import compare, is_telling

ENDLESS = """g (float[1] x) => (float[1] y) <bool always = {1}> {
    y = Loop("", always, x) <body = b (int64 i, bool c, float[1] v) => (bool d, float[1] w) { d = Identity(c) w = Neg(v) }> }"""
# From 1.24 the optimizer reads a third input of this DequantizeLinear.
CRASHES = """g (float[6] x) => (float[6] y) <float s = {1}, uint8 zp = {0}, uint8 lq = {1}, float hi = {4}> {
    lo = DequantizeLinear(lq, s) r = Clip(x, lo, hi) q = QuantizeLinear(r, s, zp) y = DequantizeLinear(q, s, zp) }"""


def test_a_hang_becomes_a_finding():
    report = onnxlint.check(parse(ENDLESS), probe=True, timeout=2, inputs={"x": [1.0]})
    assert codes(report) == ["RUN001"]
    assert "hangs" in report.findings[0].message and not report.ok


def test_a_crash_becomes_a_finding_and_the_next_file_is_still_checked():
    save(parse(CRASHES, opset=14), "a.onnx"), save(dense(), "b.onnx")
    done = onnxlint_cli("check", ".", "--probe", "--ort", "1.29", "--select", "RUN001", "--format", "json")
    [crash], nothing = (file["findings"] for file in done.files)
    assert "crashes" in crash["message"] and crash["evidence"] == "observed"
    assert (nothing, done.code) == ([], 1)


@pytest.mark.own_workers
def test_one_worker_serves_many_models():
    with Runtimes() as runtimes:
        processes = set()
        for width in (2, 3, 4):
            assert run_session(runtimes, Model(dense(width)), CPU).ok
            processes |= {worker.start() for worker in runtimes._workers.values()}
    assert len(processes) == 1


def test_a_release_is_installed_once_and_offline_refuses_to(monkeypatch, tmp_path):
    monkeypatch.setenv("ONNXLINT_CACHE_DIR", str(tmp_path / "cache"))
    command = ["check", save(dense()), "--probe", "--ort", "1.18"]
    refused = onnxlint_cli(*command, "--offline")
    assert refused.code == 2 and "--offline forbids" in refused.err
    assert "installing ONNX Runtime 1.18.1" in onnxlint_cli(*command).err
    again = onnxlint_cli(*command, "--offline")
    assert (again.code, again.err) == (0, "")


def test_python_decides_the_release():
    assert onnxlint.check(dense(), python=sys.executable).targets[0].release == releases.installed()
    with pytest.raises(onnxlint.UsageError, match=r"not 1\.15"):
        onnxlint.check(dense(), python=sys.executable, ort="1.15")
    with pytest.raises(onnxlint.SetupError, match="no Python interpreter"):
        onnxlint.check(dense(), python=Path("absent"))


@pytest.mark.parametrize(
    ("spec", "minors"),
    [("1.18", [18]), ("1.18.0", [18]), (">=1.30", [30, 31, 32]), (">1.16,<1.19", [17, 18])],
)
def test_release_ranges(spec, minors):
    assert [release.minor for release in releases.select(spec, None)] == minors


@pytest.mark.parametrize(
    ("got", "wanted", "matches"),
    [
        ([1.00001, 2], [1, 2], True),
        ([1.01, 2], [1, 2], False),
        ([2e-6, 1e-6], [1e-6, 1e-6], False),
        ([1.5, -1e9], [1, -1e9], False),
        ([np.nan, 2], [1, 2], False),
        ([np.nan, 2], [np.nan, 2], True),
        ([[1, 2]], [1, 2], False),
    ],
)
def test_comparison(got, wanted, matches):
    sides = ([{"y": np.array(values, np.float32)}] for values in (got, wanted))
    assert compare(*sides).is_within(1e-4) is matches


def test_constant_outputs_are_not_telling():
    assert not is_telling([{"y": np.full(1000, 0.001)}] * 2)
    assert is_telling([{"y": np.array(1.0)}, {"y": np.array(2.0)}])
