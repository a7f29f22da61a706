"""The product as users install it, away from the checkout."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import onnx
import pytest
from support import DETECTOR, ROOT, dense, save
from uv import find_uv_bin

from onnxlint.runtime.provision import interpreter_in

pytestmark = pytest.mark.slow


def call(*command, **options):
    return subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False, **options)


def commit_all(folder):
    call("git", "init", "-q", folder)
    call("git", "add", "-A", cwd=folder)
    done = call(
        "git",
        "-c",
        "user.name=test",
        "-c",
        "user.email=test@example.com",
        "commit",
        "-qm",
        "test",
        cwd=folder,
    )
    assert done.returncode == 0, done.stderr


@pytest.fixture
def repository(tmp_path):
    shutil.copytree(
        ROOT / "onnxlint", tmp_path / "source/onnxlint", ignore=shutil.ignore_patterns("__pycache__")
    )
    for name in ("pyproject.toml", "README.md", "LICENSE", ".pre-commit-hooks.yaml"):
        shutil.copy(ROOT / name, tmp_path / "source")
    commit_all(tmp_path / "source")
    return tmp_path / "source"


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_an_installed_copy_does_the_main_job(repository, origin):
    uv, python = find_uv_bin(), interpreter_in(Path("env").absolute())
    requirement = f"onnxlint @ git+{repository.as_uri()}"
    if origin == "wheel":
        assert (
            call(uv, "build", "--wheel", "--python", sys.executable, "-o", "dist", repository).returncode == 0
        )
        [requirement] = Path("dist").glob("*.whl")
    call(uv, "venv", "--python", sys.executable, "env")
    installed = call(uv, "pip", "install", "--python", python, requirement)
    assert installed.returncode == 0, installed.stderr
    program, target = shutil.which("onnxlint", path=python.parent), ["--ep", "coreml", "--ort", "1.18"]
    assert "CML002" in call(program, "check", DETECTOR, *target).stdout
    assert "verified on CPU" in call(program, "fix", DETECTOR, *target, "-o", "fixed.onnx").stdout


def test_the_hooks_under_pre_commit(repository, tmp_path):
    mixed = save(
        "g (int32[4] a, int64[4] b) => (int64[4] y) { y = Min(b, a) }",
        "project/mixed.ONNX",
        format="protobuf",
    )
    Path("project/pointer.onnx").write_text("version https://git-lfs.github.com/spec/v1\n")
    revision = call("git", "rev-parse", "HEAD", cwd=repository).stdout.strip()
    hooks = [
        {"id": name} for name in re.findall(r"- id: (\S+)", (ROOT / ".pre-commit-hooks.yaml").read_text())
    ]
    config = {"repos": [{"repo": str(repository), "rev": revision, "hooks": hooks}]}
    Path("project/.pre-commit-config.yaml").write_text(json.dumps(config))
    commit_all("project")
    command = [sys.executable, "-m", "pre_commit", "run", "--all-files"]
    done = call(*command, cwd="project", env=os.environ | {"PRE_COMMIT_HOME": str(tmp_path / "home")})
    assert "TYP001" in done.stdout and "git lfs pull" in done.stdout, done.stdout + done.stderr
    assert "files were modified by this hook" in done.stdout
    assert onnx.load(mixed, format="protobuf").graph.node[0].op_type == "Cast"

    save(dense(), "project/large.onnx", save_as_external_data=True, location="weights")
    commit_all("project")
    Path("project/weights").write_bytes(b"cut off")
    command[-1:] = ["onnxlint", "--files", "weights"]
    done = call(*command, cwd="project", env=os.environ | {"PRE_COMMIT_HOME": str(tmp_path / "home")})
    assert "large.onnx: error STR" in done.stdout, done.stdout + done.stderr

    Path("project/onnxlint.toml").write_text('select = ["STR"]')
    commit_all("project")
    command[-1] = "onnxlint.toml"
    done = call(*command, cwd="project", env=os.environ | {"PRE_COMMIT_HOME": str(tmp_path / "home")})
    assert "large.onnx: error STR" in done.stdout, done.stdout + done.stderr
