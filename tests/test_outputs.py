"""Writing an output changes no other file, and what is written loads by its own path."""

import os
from pathlib import Path

import numpy as np
import onnx
import psutil
import pytest
from support import CPU, dense, onnxlint_cli, parse, run, save

import onnxlint
from onnxlint.errors import UsageError
from onnxlint.model.read import read_model
from onnxlint.model.save import draft
from onnxlint.runtime.runtimes import Runtimes
from onnxlint.runtime.session import run_session

needs_links = pytest.mark.skipif(os.name == "nt", reason="symlinks need a privilege on Windows")
X = np.ones((1, 512), np.float32)


def scaling(path, factor, location="w.bin"):
    model = parse("g (float[batch,512] x) => (float[batch,512] y) { a = Mul(x, w) y = Abs(a) }")
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.full(512, factor, np.float32), "w"))
    Path(path).parent.joinpath(location).parent.mkdir(parents=True, exist_ok=True)
    return save(model, path, save_as_external_data=True, location=location)


def factor_of(path):
    return run(path, x=X)[0][0, 0]


def snapshot():
    return {
        str(path): path.readlink() if path.is_symlink() else path.read_bytes()
        for path in Path().rglob("*")
        if not path.is_dir()
    }


def write(source, output):
    model = read_model(Path(source))
    with draft(model, Path(output), model) as written:
        assert factor_of(written.path) == factor_of(source)
        written.publish()


def hub(factor=3):
    scaling("blobs/m.onnx", factor)
    Path("snapshot").mkdir()
    for name, blob in (("m.onnx", "1"), ("w.bin", "2")):
        Path("snapshot", name).symlink_to(Path("..", Path("blobs", name).rename(f"blobs/{blob}")))
    return Path("snapshot/m.onnx")


def test_replacing_an_output_leaves_the_data_that_another_model_shares():
    scaling("v1/m.onnx", 1), scaling("v2/m.onnx", 2)
    write("v1/m.onnx", "v1/out.onnx")
    before = snapshot()
    for _ in range(2):
        done = onnxlint_cli("fix", "v2/m.onnx", "--dim", "batch=1", "-o", "v1/out.onnx")
        assert (done.code, "keeps weights in 'w-2.bin'" in done.out) == (0, True)
    assert (factor_of("v1/m.onnx"), factor_of("v1/out.onnx")) == (1, 2)
    assert {name for name, _ in snapshot().items() - before.items()} == {
        str(Path("v1/out.onnx")),
        str(Path("v1/w-2.bin")),
    }


@needs_links
@pytest.mark.parametrize("flags", [[], ["--in-place"]])
def test_a_fix_in_the_hub_cache_loads_and_leaves_the_blobs(flags):
    path, before = hub(), snapshot()
    assert onnxlint_cli("fix", path, "--dim", "batch=1", *flags).code == 0
    result = path if flags else path.with_name("m.fixed.onnx")
    assert factor_of(result) == 3 and onnx.load(result).graph.initializer
    assert {name for name, _ in before.items() - snapshot().items()} <= {str(result)}


@needs_links
@pytest.mark.parametrize("obstacle", ["link out", "dangling link", "folder link", "file", "output"])
def test_data_avoids_what_is_in_its_way(obstacle):
    scaling("in/m.onnx", 2, "data/w.bin"), scaling("other/m.onnx", 1)
    Path("out").mkdir()
    if obstacle == "folder link":
        Path("out/data").symlink_to("../other")
    elif obstacle == "file":
        Path("out/data").write_text("mine")
    elif obstacle != "output":
        Path("out/data").mkdir()
        Path("out/data/w.bin").symlink_to("../../in/data/w.bin" if obstacle == "link out" else "../../gone")
    before, output = snapshot(), "out/data" if obstacle == "output" else "out/m.onnx"
    write("in/m.onnx", output)
    after = snapshot()
    assert factor_of(output) == 2
    assert before.items() <= after.items()
    assert all(name.startswith("out") for name in after.keys() - before.keys())


@needs_links
@pytest.mark.parametrize("link", [Path.symlink_to, Path.hardlink_to])
def test_an_output_that_is_a_link_is_replaced_and_not_written_through(link):
    scaling("in/m.onnx", 2), scaling("kept/m.onnx", 1)
    Path("real").mkdir()
    Path("out").symlink_to("real")
    link(Path("out/m.onnx"), Path("kept/m.onnx").absolute())
    write("in/m.onnx", "out/m.onnx")
    assert (factor_of("kept/m.onnx"), factor_of("out/m.onnx")) == (1, 2)


def test_a_draft_that_is_dropped_takes_its_data_along_unless_another_shares_it():
    model = read_model(scaling("in/m.onnx", 2, "data/w.bin"))
    before = snapshot()
    with draft(model, Path("out/a.onnx"), model), draft(model, Path("out/b.onnx"), model):
        pass
    assert snapshot() == before and not Path("out").exists()
    with draft(model, Path("out/a.onnx"), model):
        write("in/m.onnx", "out/b.onnx")
    assert factor_of("out/b.onnx") == 2


def test_the_stages_of_a_split_share_one_new_name():
    model = parse("g (float[1,64] x) => (float[1,64] y) { a = MatMul(x, w) b = Relu(a) y = MatMul(b, w) }")
    model.graph.initializer.extend(dense().graph.initializer)
    save(model, "in/m.onnx", save_as_external_data=True, location="w.bin"), scaling("out/other.onnx", 1)
    for _ in range(2):
        assert onnxlint.split("in/m.onnx", "out", at="b").ok
    assert sorted(path.name for path in Path("out").glob("*.bin")) == ["w-2.bin", "w.bin"]
    assert factor_of("out/other.onnx") == 1


def test_split_keeps_another_programs_manifest():
    Path("manifest.json").write_text('{"name": "my web app"}')
    with pytest.raises(UsageError, match="not from `split`"):
        onnxlint.split(scaling("m.onnx", 1), ".", at="a")


def test_an_optimized_graph_leaves_the_data_of_others():
    scaling("in/m.onnx", 2), scaling("other.onnx", 1, "saved.onnx.data")
    for _ in range(2):
        assert onnxlint_cli("check", "in/m.onnx", "--save-optimized", "saved.onnx").code == 0
    assert (factor_of("other.onnx"), factor_of("saved.onnx")) == (1, 2)
    assert len(list(Path().glob("saved*"))) == 3


@pytest.mark.parametrize(
    "command",
    [
        ["fix", "-o", "w.bin"],
        ["reduce", "-o", "w.bin"],
        ["reduce", "-o", "m.onnx"],
        ["reduce", "-o", "my.onnx", "--inputs", "my_inputs.npz"],
        ["check", "--save-optimized", "w.bin"],
    ],
    ids=" ".join,
)
def test_no_output_replaces_what_the_job_reads(command):
    scaling("m.onnx", 1), np.savez("my_inputs.npz", x=X)
    before = snapshot()
    done = onnxlint_cli(*command, "m.onnx")
    assert done.code == 2
    assert any(what in done.err for what in ("own external data", "the model itself", "your inputs"))
    assert snapshot() == before


def test_the_worker_lets_go_of_a_file_however_its_session_ends():
    model = parse("g (float[n,64] x) => (float[n,64] y, float[64,64] w) { y = Add(x, w) }")
    model.graph.initializer.extend(dense().graph.initializer)
    path = save(model, save_as_external_data=True, location="w.bin")
    good, bad = ({"x": np.ones((rows, 64), np.float32)} for rows in (1, 3))
    others = psutil.Process().children()
    with Runtimes() as runtimes:
        for feeds, enough in (([good], None), ([bad], None), ([bad, good], 1), ([bad, {}], 1)):
            result = run_session(runtimes, path, CPU, feeds, enough=enough)
            assert result.ok == any(feed is good for feed in feeds)
            assert result.ok or "broadcast" in result.message  # the first one's error
            for worker in set(psutil.Process().children(recursive=True)) - set(others):
                held = [*worker.open_files(), *getattr(worker, "memory_maps", list)()]
                assert not [file.path for file in held if file.path.startswith(str(Path.cwd()))]
