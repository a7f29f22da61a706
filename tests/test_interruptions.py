"""`fix` is killed at each step, or runs out of disk: nothing is lost and nothing is left half done."""

import itertools
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import psutil
import pytest
from support import dense, run, save

# Dies without any clean-up, just before the Nth change to the working folder.
KILLED = """
import os, sys
left, here = [int(sys.argv.pop(1))], os.getcwd()
def count(event, arguments):
    is_write = event == "open" and isinstance(arguments[1], str) and arguments[1][0] in "wxa"
    if (is_write or event in ("os.rename", "os.mkdir", "os.remove")) and os.path.abspath(str(arguments[0])).startswith(here):
        left[0] -= 1
        if left[0] < 0:
            os._exit(99)
sys.addaudithook(count)
from onnxlint.cli import main
main()
"""
FULL = """
import resource, signal, sys
signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
resource.setrlimit(resource.RLIMIT_FSIZE, (int(sys.argv.pop(1)),) * 2)
from onnxlint.cli import main
main()
"""
ENDLESS = """g (float[1] x) => (float[1] y) <int64 count = {9000000000000000000}, bool go = {1}> {
    y = Loop(count, go, x) <body = b (int64 i, bool c, float[1] v) => (bool d, float[1] w) { d = Identity(c) w = Sin(v) }> }"""
FIX = ["fix", "model.onnx", "--dim", "batch=1"]


def files():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def result_of(path):
    return run(path, x=np.ones((1, 64), np.float32))[0].tolist()


@pytest.mark.parametrize("flags", [["-o", "out/model.onnx"], ["--in-place"]], ids=" ".join)
@pytest.mark.slow
def test_killed_at_any_step_the_input_is_whole_and_the_output_whole_or_absent(flags):
    save(dense(), save_as_external_data=True, location="w.bin")
    before, wanted = files(), result_of("model.onnx")
    for step in itertools.count():
        code = subprocess.call([sys.executable, "-c", KILLED, str(step), *FIX, *flags])
        if code == 0:
            break
        assert code == 99
        changed = {str(path) for path, _ in before.items() - files().items()}
        assert changed <= ({"model.onnx"} if "--in-place" in flags else set())
        assert result_of("model.onnx") == wanted
        assert not Path("out/w.bin").exists() or Path("out/w.bin").read_bytes() == before[Path("w.bin")]
        assert not Path("out/model.onnx").exists() or result_of("out/model.onnx") == wanted
    assert step >= 2
    assert result_of(flags[-1] if "-o" in flags else "model.onnx") == wanted


@pytest.mark.skipif(os.name == "nt", reason="needs a limit on file size")
@pytest.mark.parametrize("is_external", [False, True])
@pytest.mark.parametrize("room", [0, 8000])
@pytest.mark.slow
def test_a_full_disk_is_named_and_leaves_nothing(is_external, room):
    save(dense(), save_as_external_data=True, location="w.bin") if is_external else save(dense())
    before = files()
    command = [sys.executable, "-B", "-c", FULL, str(room), *FIX, "-o", "out/model.onnx"]
    command += ["--ignore", "RUN"]  # a session would be the first to find no room
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    [line] = done.stderr.splitlines()
    assert (done.returncode, "cannot write" in line) == (2, True), line
    assert files() == before


@pytest.mark.skipif(os.name == "nt", reason="needs a limit on file size")
@pytest.mark.parametrize("arguments", [["doctor"], ["partitions", "model.onnx", "--ep", "coreml"]], ids=str)
def test_a_full_temporary_folder_is_named(arguments):
    save(dense())
    command = [sys.executable, "-B", "-c", FULL, "0", *arguments]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    [line] = done.stderr.splitlines()
    assert (done.returncode, "No usable temporary directory" in line) == (2, True), line


@pytest.mark.parametrize("flags", [[], ["--jobs", "2"]], ids=["alone", "jobs"])
def test_no_process_outlives_a_killed_onnxlint(flags):
    save(ENDLESS, "a.onnx"), save(ENDLESS, "b.onnx")
    parent = psutil.Popen([sys.executable, "-m", "onnxlint", "check", ".", "--probe", *flags])

    def is_running_the_model(child):
        return "__main__.py" in "".join(child.cmdline()) and child.cpu_times().user > 1

    try:
        while not any(map(is_running_the_model, children := parent.children(recursive=True))):
            assert parent.poll() is None
            time.sleep(0.1)
    finally:
        parent.kill()
        parent.wait()
    for _ in range(300):
        if not (alive := list(filter(is_alive, children))):
            return
        time.sleep(0.1)
    for child in alive:
        child.kill()
    pytest.fail(f"still running: {alive}")


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
