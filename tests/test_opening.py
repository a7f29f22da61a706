"""`check` judges the files of a model as each release of ONNX Runtime opens them."""

import os
from pathlib import Path

import numpy as np
import onnx
import pytest
from support import CPU, alarms, codes, onnxlint_cli, parse, run

import onnxlint
from onnxlint.model import opening, wire
from onnxlint.releases import Release
from onnxlint.runtime.session import run_session
from onnxlint.target import Target

pytestmark = pytest.mark.skipif(os.name == "nt", reason="needs symlinks and sparse files")
X = np.ones(512, np.float32)
# The location, the files, and the links. The model is opened as a/m.onnx.
LAYOUTS = {
    "plain": ("w", ["a/m.onnx", "a/w"], {}),
    "down and up": ("sub/../w", ["a/m.onnx", "a/w", "a/sub/other"], {}),
    "through a missing folder": ("sub/../w", ["a/m.onnx", "a/w"], {}),
    "up and back": ("../a/w", ["a/m.onnx", "a/w"], {}),
    "up": ("../w", ["a/m.onnx", "w"], {}),
    "absolute": ("{here}/a/w", ["a/m.onnx", "a/w"], {}),
    "link within": ("w", ["a/m.onnx", "a/v"], {"a/w": "v"}),
    "link out": ("w", ["a/m.onnx", "w"], {"a/w": "../w"}),
    "link to itself": ("w", ["a/m.onnx"], {"a/w": "w"}),
    "subfolder linked out": ("d/w", ["a/m.onnx", "d/w"], {"a/d": "../d"}),
    "linked folder": ("w", ["b/m.onnx", "b/w"], {"a": "b"}),
    "hub": ("w", ["b/1.onnx", "b/2"], {"a/m.onnx": "../b/1.onnx", "a/w": "../b/2"}),
    "links to two folders": ("w", ["b/1.onnx", "c/2"], {"a/m.onnx": "../b/1.onnx", "a/w": "../c/2"}),
    "data beside the link": ("w", ["b/1.onnx", "a/w"], {"a/m.onnx": "../b/1.onnx"}),
    "data beside the linked file": ("w", ["b/1.onnx", "b/w"], {"a/m.onnx": "../b/1.onnx"}),
}


def lay_out(name):
    location, files, links = LAYOUTS[name]
    model = parse("g (float[512] x) => (float[512] y) { y = Mul(x, w) }")
    weight = model.graph.initializer.add(name="w", data_type=1, dims=[512], data_location=1)
    weight.external_data.add(key="location", value=location.format(here=Path.cwd()))
    for file in map(Path, [*files, *links]):
        file.parent.mkdir(parents=True, exist_ok=True)
    for file in files:
        Path(file).write_bytes(model.SerializeToString() if file.endswith(".onnx") else (X * 3).tobytes())
    for link, to in links.items():
        Path(link).symlink_to(to)
    return Path("a/m.onnx")


OLDER = [pytest.param(release, marks=pytest.mark.slow) for release in ((18, 1), (23, 2), (24, 1), (24, 2))]


@pytest.mark.parametrize("name", LAYOUTS)
@pytest.mark.parametrize("release", [CPU.release, *OLDER], ids=str)
def test_an_error_exactly_where_the_release_refuses(runtimes, release, name):
    path, release = lay_out(name), Release(*release)
    loads = run_session(runtimes, path, Target("cpu", release)).ok
    assert alarms(onnxlint.check(path, ort=str(release))) == ([] if loads else ["STR005"])


@pytest.mark.slow
@pytest.mark.parametrize(("name", "code"), [("link out", 1), ("hub", 0)])
@pytest.mark.parametrize("command", [["probe"], ["partitions", "--ep", "cuda"]], ids=" ".join)
def test_the_other_commands_agree(command, name, code):
    done = onnxlint_cli(*command, lay_out(name))
    assert (done.code, "escapes" in done.out) == (code, code == 1)


def test_an_older_release_gets_a_note_about_the_newer():
    assert codes(onnxlint.check(lay_out("link out"), ort="1.23")) == ["STR005"]


@pytest.mark.parametrize("name", ["link out", "subfolder linked out", "down and up", "up and back"])
@pytest.mark.parametrize("output", ["a/m.onnx", pytest.param("out/m.onnx", marks=pytest.mark.slow)])
def test_fix_writes_what_loads(name, output):
    assert onnxlint.fix(lay_out(name), output).ok
    assert run(output, x=X)[0][0] == 3


def test_the_cache_sees_a_file_become_a_link_to_the_same_bytes():
    path = lay_out("plain")
    assert onnxlint_cli("check", path).code == 0
    Path("a/w").symlink_to(Path("..", Path("a/w").rename("w")))
    assert onnxlint_cli("check", path).code == 1
    path.symlink_to(Path("..", path.rename("m.onnx")))
    assert onnxlint_cli("check", path).code == 0


def sparse_model(size):
    """A file of exactly this size, which takes no room on disk."""

    def head(count):
        tensor = onnx.TensorProto(name="w", data_type=2, dims=[count]).SerializeToString()
        tensor += b"\x4a" + wire._encode(count)
        graph = b"\x2a" + wire._encode(len(tensor) + count) + tensor
        model = parse("g (int64[1] i) => (uint8[1] y) { y = Gather(w, i) }")
        return model.SerializeToString() + b"\x3a" + wire._encode(len(graph) + count) + graph

    with Path("m.onnx").open("wb") as file:
        file.write(head(size - len(head(size))))
        file.seek(size - 1)
        file.write(b"\7")
    return Path("m.onnx")


def test_a_file_over_2_gb_is_an_error():
    assert onnxlint.check(sparse_model(2**31 - 2), cache=False).ok
    [finding] = onnxlint.check(sparse_model(2**31 - 1), cache=False).findings
    assert finding.code == "STR005" and "2 GB" in finding.message and finding.fix


def test_fix_moves_the_weights_out_of_a_file_that_is_too_large(monkeypatch):
    monkeypatch.setattr(opening, "LARGEST_FILE", 5000)
    assert onnxlint.fix(sparse_model(6000), "m.onnx").verified
    assert Path("m.onnx").stat().st_size < 1000
    assert run("m.onnx", i=np.array([-1]))[0] == 7
