"""Rules on Python source."""

import subprocess
import sys
from pathlib import Path

import pytest
from support import codes, dense
from uv import find_uv_bin

import onnxlint
from onnxlint.runtime.provision import interpreter_in

STVM = '"StvmExecutionProvider"'
HOOKS = "import onnxruntime.providers.stvm"


def check(source, **options):
    Path("app.py").write_text(source, encoding="utf-8")
    return codes(onnxlint.check("app.py", **options))


@pytest.mark.parametrize(
    "source",
    [
        f"import onnxruntime as rt\nmake = rt.InferenceSession\nmake('m', providers=[{STVM}])",
        f"from onnxruntime import *\nInferenceSession('m', providers=({STVM},))",
        f"import onnxruntime as rt\nep = {STVM}\neps = [ep] + rest\nrt.InferenceSession('m', None, eps)",
        f"import onnxruntime as rt\neps = []\nif fast:\n    eps += [{STVM}]\nrt.InferenceSession('m', providers=eps)",
        f"import onnxruntime as rt\ns = rt.InferenceSession('m')\ns.set_providers([{STVM}])",
        f"import onnxruntime as rt\nkw = {{'providers': [{STVM}]}}\nrt.InferenceSession('m', **kw)",
        f"import onnxruntime as rt\ndef load(eps):\n    return rt.InferenceSession('m', providers=eps)\nload([{STVM}])",
        f"import onnxruntime as rt\nclass M:\n    EPS = [{STVM}]\n    def load(self):\n        rt.InferenceSession('m', providers=self.EPS)",
        f"import onnxruntime as rt\ndef unused():\n    {HOOKS}\nrt.InferenceSession('m', providers=[{STVM}])",
        f"import onnxruntime as rt\nif TYPE_CHECKING:\n    {HOOKS}\nrt.InferenceSession('m', providers=[{STVM}])",
    ],
)
def test_stvm_without_its_hooks(source):
    assert check(source) == ["TVM001"]


@pytest.mark.parametrize(
    "source",
    [
        f"{HOOKS} as hooks\nimport onnxruntime as rt\nrt.InferenceSession('m', providers=[{STVM}])",
        f"import onnxruntime as rt\ndef load():\n    rt.InferenceSession('m', providers=[{STVM}])\n{HOOKS}\nload()",
        f"import importlib, onnxruntime as rt\nimportlib.import_module('onnxruntime.providers.stvm')\nrt.InferenceSession('m', providers=[{STVM}])",
        f"import onnxruntime as rt\neps = [{STVM}]\neps = ['CPUExecutionProvider']\nrt.InferenceSession('m', providers=eps)",
        f"import onnxruntime as rt\neps = [{STVM}]\neps.remove({STVM})\nrt.InferenceSession('m', providers=eps)",
        f"import other as rt\nrt.InferenceSession('m', providers=[{STVM}])",
        f"print({STVM})  # TvmExecutionProvider",
    ],
)
def test_source_that_is_right_or_unrelated(source):
    assert check(source) == []


def test_source_is_never_run_and_may_have_a_coding_line():
    source = "# coding: latin-1\r\nopen('ran', 'w')  # é\r\nimport onnxruntime as rt\r\nrt.InferenceSession('m', providers=['TvmExecutionProvider'])"
    Path("app.py").write_bytes(source.encode("latin-1"))
    [finding] = onnxlint.check("app.py").findings
    assert (finding.code, finding.line) == ("TVM002", 4) and not Path("ran").exists()


def test_a_syntax_error_is_named():
    with pytest.raises(onnxlint.ModelError, match="line 2"):
        check("x = 1\ndef")


@pytest.mark.slow
def test_hooks_are_looked_up_in_the_real_tvm():
    python, uv = interpreter_in(Path("env").absolute()), find_uv_bin()
    subprocess.run([uv, "venv", "-q", "--python", sys.executable, "env"], check=True)
    subprocess.run(
        [uv, "pip", "install", "-q", "--python", python, "apache-tvm", "onnxruntime==1.20.1"], check=True
    )
    [missing] = onnxlint.check(dense(), ep="tvm", python=python, select="TVM").findings
    assert missing.code == "TVM003" and "onnxruntime.providers.tvm" in missing.because

    # The wheel has no TVM provider, so stand in for its Python package.
    package = next(Path("env").rglob("site-packages/onnxruntime")) / "providers"
    package.mkdir()
    (package / "tvm.py").write_text(
        "import tvm\ntvm.register_global_func('tvm_onnx_import_and_compile', lambda: None)"
    )
    assert codes(onnxlint.check(dense(), ep="tvm", python=python, select="TVM")) == []
    [stvm] = onnxlint.check(dense(), ep="stvm", python=python, select="TVM").findings
    assert "tvm_run" in stvm.message
