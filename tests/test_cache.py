"""A cached result is the one that a fresh check gives."""

import os
import random
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from support import DETECTOR, codes, dense, onnxlint_cli, save

import onnxlint
from onnxlint.engine import check as engine

MIXED = "g (int32[4] a, int64[4] b) => (int64[4] y) { y = Min(b, a) }"


@pytest.fixture
def work(monkeypatch):
    """The files that were really checked."""
    checked, real = [], engine.check_file
    monkeypatch.setattr(
        engine, "check_file", lambda job, path, **k: checked.append(path) or real(job, path, **k)
    )
    return checked


@pytest.mark.parametrize("output_format", ["text", "json", "sarif"])
def test_an_unchanged_file_is_not_checked_again_and_reads_the_same(work, output_format):
    command = [
        "check",
        DETECTOR,
        "--ep",
        "coreml",
        "--ep",
        "qnn",
        "--ort",
        "1.18,1.32",
        "--format",
        output_format,
    ]
    first, second = onnxlint_cli(*command), onnxlint_cli(*command)
    assert (first, len(work)) == (second, 1)
    assert "CML002" in first.out


def test_a_cached_check_does_not_import_onnx(results_folder):
    save(MIXED)
    code = "import sys\nfrom onnxlint.cli import main\ntry: main()\nfinally: print('onnx' in sys.modules)"
    environment = os.environ | {"ONNXLINT_CACHE_DIR": str(results_folder)}
    command = [sys.executable, "-c", code, "check", "model.onnx"]
    runs = [
        subprocess.run(command, capture_output=True, text=True, check=False, env=environment) for _ in "12"
    ]
    assert [(run.returncode, run.stdout.split()[-1]) for run in runs] == [(1, "True"), (1, "False")]


def test_new_content_is_seen_even_with_the_old_size_and_time():
    path = save(MIXED)
    assert codes(onnxlint.check(path)) == ["TYP001"]
    old = path.stat()
    save(MIXED.replace("int32", "int64"))
    os.utime(path, ns=(old.st_atime_ns, old.st_mtime_ns))
    assert (path.stat().st_size, codes(onnxlint.check(path))) == (old.st_size, [])


def test_a_change_to_the_external_data_is_seen():
    path = save(dense(), save_as_external_data=True, location="w.bin")
    content = Path("w.bin").read_bytes()
    for data in (content, content[:100], None, content):
        Path("w.bin").write_bytes(data) if data else Path("w.bin").unlink()
        assert [onnxlint.check(path).ok for _ in "12"] == [data == content] * 2


def test_the_target_the_settings_and_our_version_are_in_the_key(work, monkeypatch):
    path = save(MIXED)
    for options in ({}, {"ort": "1.20"}, {"ep": "qnn"}, {"opt_level": "basic"}, {"ignore": "CML"}):
        onnxlint.check(path, **options)
    Path("onnxlint.toml").write_text('ignore = ["TYP001"]')
    assert onnxlint.check(path).ok
    monkeypatch.setattr(onnxlint, "__version__", "99")
    onnxlint.check(path), onnxlint.check(path)
    assert len(work) == 7


@pytest.mark.parametrize("flag", ["--no-cache", "--probe"])
def test_what_is_never_cached(flag, results_folder):
    assert onnxlint_cli("check", save(MIXED), flag).code == 1
    assert not results_folder.exists()


def test_a_damaged_cache_changes_no_result(results_folder):
    wanted, rng = onnxlint.check(save(MIXED)), random.Random(0)
    for _ in range(40):
        entries = list(results_folder.iterdir())
        assert entries
        for entry in entries:
            data = entry.read_bytes()
            at = rng.randrange(len(data))
            damages = [
                data[:at],
                data.replace(b"error", b"info"),
                data[:at] + rng.randbytes(1) + data[at + 1 :],
            ]
            entry.write_bytes(rng.choice(damages))
        assert onnxlint.check("model.onnx") == wanted


def test_a_cache_that_cannot_be_written_is_done_without(results_folder):
    results_folder.write_text("a file where the folder should be")
    assert codes(onnxlint.check(save(MIXED))) == ["TYP001"]


@pytest.mark.own_workers
@pytest.mark.slow
def test_many_writers_at_once():
    paths = [save(MIXED, "bad.onnx"), save(dense(), "good.onnx")] * 30
    with ThreadPoolExecutor(8) as pool:
        assert list(map(codes, pool.map(onnxlint.check, paths))) == [["TYP001"], []] * 30
