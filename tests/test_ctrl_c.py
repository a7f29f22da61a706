"""Ctrl-C ends onnxlint without a traceback, whatever it is importing."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from support import dense, save

pytestmark = pytest.mark.skipif(os.name == "nt", reason="sends a signal to a process group")

# Every Python process of the test reads this at its start. One of them presses Ctrl-C at an import.
HOOK = """
import os, signal, sys
signal.signal(signal.SIGINT, signal.default_int_handler)
is_worker = "--multiprocessing-fork" in sys.orig_argv
def press(event, arguments):
    if event == "import" and arguments[0] == {module!r} and is_worker == {in_worker}:
        os.killpg(0, signal.SIGINT)
if not any(word.endswith("__main__.py") for word in sys.orig_argv):
    sys.addaudithook(press)
"""
STARTS = {"module": ["-m", "onnxlint"], "script": ["-c", "from onnxlint.cli import main; main()"]}


def interrupted(start, module, *arguments, in_worker=False):
    Path("hook").mkdir()
    Path("hook/sitecustomize.py").write_text(HOOK.format(module=module, in_worker=in_worker))
    save(dense(), "a.onnx"), save(dense(), "b.onnx")
    path = os.pathsep.join([str(Path("hook").absolute()), os.environ.get("PYTHONPATH", "")])
    done = subprocess.run(
        [sys.executable, *STARTS[start], *arguments, "--no-cache"],
        env=os.environ | {"PYTHONPATH": path},
        capture_output=True,
        text=True,
        start_new_session=True,
        check=False,
    )
    return done.returncode, done.stdout + done.stderr


@pytest.mark.parametrize("start", ["script", pytest.param("module", marks=pytest.mark.slow)])
@pytest.mark.parametrize("module", ["onnxlint.cli.signals", "onnxlint.reports", "typer", "numpy._core"])
def test_during_start_up(start, module):
    assert interrupted(start, module, "fix", "a.onnx", "--dim", "batch=1") == (130, "")


@pytest.mark.slow
@pytest.mark.parametrize("module", ["onnxlint.cli.pool", "onnxlint.engine.check"])
def test_while_the_jobs_start(module):
    assert interrupted("module", module, "check", "a.onnx", "b.onnx", "-j", "2", in_worker=True) == (130, "")
