"""The API with PyTorch's exporter and with Dask. Each is skipped where that package is missing."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from support import ROOT, codes, dense, save

import onnxlint

pytestmark = pytest.mark.slow


def test_the_example_checks_files_on_a_dask_cluster():
    pytest.importorskip("distributed")
    save(dense(), "models/good.onnx")
    save("g (int32[4] a, int64[4] b) => (int64[4] y) { y = Min(b, a) }", "models/mixed.onnx")
    Path("models/empty.onnx").touch()
    command = [sys.executable, ROOT / "examples" / "check_on_a_cluster.py", "models"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    empty, mixed = done.stdout.splitlines()
    assert done.returncode == 1, done.stderr
    assert "empty.onnx: the file is empty" in empty
    assert "mixed.onnx: error TYP001" in mixed


def test_what_torch_exports_is_checked_and_comes_back_fixed():
    torch = pytest.importorskip("torch")
    pytest.importorskip("onnxscript")
    module = torch.nn.Sequential(torch.nn.Linear(8, 8), torch.nn.Mish(), torch.nn.Linear(8, 2)).eval()
    x = torch.rand(2, 8)
    program = torch.onnx.export(module, (x,), dynamo=True, opset_version=22)
    before = program.model_proto.SerializeToString()
    assert codes(onnxlint.check(program)) == []
    assert not onnxlint.check(program, ort="1.18").ok

    fixed = onnxlint.fix(program, ort="1.18").model
    assert isinstance(fixed, torch.onnx.ONNXProgram)
    assert program.model_proto.SerializeToString() == before
    np.testing.assert_allclose(fixed(x)[0], module(x).detach(), atol=1e-6)
    fixed.save("fixed.onnx")
    assert onnxlint.check("fixed.onnx", ort="1.18").ok


def test_the_old_exporter_returns_nothing_to_check():
    with pytest.raises(onnxlint.UsageError, match="only with dynamo=True"):
        onnxlint.check(None)
