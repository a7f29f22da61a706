"""Where ONNX Runtime comes from: the user's own build, or a cached one that is installed as pip would."""

import json
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from emulators import WHEEL_TAGS
from support import DETECTOR, ROOT, sample
from uv import find_uv_bin

from onnxlint.errors import SetupError
from onnxlint.releases import OLDEST, Release
from onnxlint.runtime import provision as provisioning
from onnxlint.runtime.provision import interpreter_in, provision

RELEASE = Release(23, 2)


def call(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def environment_with(*requirements):
    """Each is installed after the one before it."""
    call(find_uv_bin(), "venv", "--python", sys.executable, "env")
    python = interpreter_in(Path("env").absolute())
    for requirement in requirements:
        call(find_uv_bin(), "pip", "install", "--python", python, requirement)
    return python


def fake_wheel(folder, name, version):
    """A wheel that holds only its version, where an index on disk would have it."""
    path = Path(folder, name, f"{name}-{version}-py3-none-any.whl")
    path.parent.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(path, "w") as wheel:
        wheel.writestr(f"{name}/__init__.py", f"__version__ = '{version} from the index'")
        info = f"{name}-{version}.dist-info"
        wheel.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n")
        wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr(f"{info}/RECORD", "")
    links = (f'<a href="{each.name}">{each.name}</a>' for each in path.parent.glob("*.whl"))
    (path.parent / "index.html").write_text("\n".join(links))


@pytest.fixture
def index(monkeypatch, tmp_path):
    """The address of an index on disk. The cache lies inside the working folder, and pip has no settings."""
    for name, version in (("onnxruntime", RELEASE), ("onnxruntime", "1.20.0"), ("numpy", "2.0.0")):
        fake_wheel("index", name, version)
    for name in [name for name in os.environ if name.startswith(("PIP_", "UV_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("UV_CACHE_DIR", str(tmp_path / "uv"))
    monkeypatch.setenv("UV_OFFLINE", "1")
    monkeypatch.setenv("ONNXLINT_CACHE_DIR", str(tmp_path / "cache"))
    return (tmp_path / "index").as_uri()


def provisioned_version():
    python = provision(RELEASE, offline=False, notify=lambda message: None)
    return call(python, "-c", "import onnxruntime; print(onnxruntime.__version__)").strip()


@pytest.mark.parametrize("place", ["variable", "global", "install"])
def test_the_index_that_pip_is_set_to_is_used(index, monkeypatch, place):
    if place == "variable":
        monkeypatch.setenv("PIP_INDEX_URL", index)
    else:
        Path("pip.conf").write_text(f"[{place}]\nindex-url = {index}\n")
        monkeypatch.setenv("PIP_CONFIG_FILE", str(Path("pip.conf").absolute()))
    assert provisioned_version() == "1.23.2 from the index"


def test_the_projects_uv_settings_do_not_change_the_release(index, monkeypatch):
    monkeypatch.setenv("PIP_INDEX_URL", index)
    Path("pyproject.toml").write_text(
        '[tool.uv]\noverride-dependencies = ["onnxruntime==1.20.0"]\nconstraint-dependencies = ["numpy<2"]'
    )
    Path("overrides.txt").write_text("onnxruntime==1.20.0")
    monkeypatch.setenv("UV_OVERRIDE", str(Path("overrides.txt").absolute()))
    assert provisioned_version() == "1.23.2 from the index"


def test_a_python_that_is_missing_is_named_and_not_downloaded(index, monkeypatch):
    monkeypatch.setattr(provisioning, "_RELEASES_OF_PYTHON", {5: [OLDEST], 6: [OLDEST]})
    with pytest.raises(SetupError, match=r"needs Python 3\.5 to 3\.6, and none was found.*uv python install"):
        provision(OLDEST, offline=False, notify=lambda message: None)


def test_redirected_output_is_utf_8_whatever_the_locale():
    Path("m.onnxtxt").write_text(
        '<ir_version: 8, opset_import: ["" : 17]> g (int32[1] a, int64[1] b) => (int64[1] y) { ["größe→"] y = Min(a, b) }',
        encoding="utf-8",
    )
    ascii_locale = os.environ | {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}
    command = [sys.executable, "-m", "onnxlint", "check", "--static", "m.onnxtxt"]
    done = subprocess.run(command, capture_output=True, check=False, env=ascii_locale)
    assert "'größe→'".encode() in done.stdout


@pytest.mark.slow
@pytest.mark.parametrize(
    ("platform", "python"),
    [*((each, "3.11") for each in WHEEL_TAGS), *((each, "3.14") for each in sample(WHEEL_TAGS, 2))],
)
def test_every_dependency_has_a_wheel(platform, python):
    command = [find_uv_bin(), "pip", "compile", ROOT / "pyproject.toml", "--extra", "onnxruntime"]
    command += [
        "--only-binary",
        ":all:",
        "--python-platform",
        WHEEL_TAGS[platform],
        "--python-version",
        python,
    ]
    resolved = call(*command, env=os.environ | {"MACOSX_DEPLOYMENT_TARGET": "14.0"})
    assert ("onnxruntime==" in resolved) is ((platform, python) != ("macos-x86_64", "3.14"))


@pytest.mark.slow
def test_everything_works_with_no_build_at_all():
    python = environment_with(ROOT)
    assert "onnxruntime" not in call(find_uv_bin(), "pip", "freeze", "--python", python)
    target = [DETECTOR, "--ep", "coreml", "--dim", "batch=1"]
    assert "ran on the CPU" in call(python, "-m", "onnxlint", "check", *target)
    assert "nodes on CoreML" in call(python, "-m", "onnxlint", "partitions", *target)
    assert "verified on CPU" in call(python, "-m", "onnxlint", "fix", *target, "-o", "fixed.onnx")
    call(python, "-m", "onnxlint", "probe", DETECTOR)
    call(python, "-m", "onnxlint", "doctor")
    call(python, "-m", "onnxlint", "split", *target, "-o", "stages")
    script = """
import json, numpy as np, onnx, onnxlint
[images] = onnx.load("fixed.onnx").graph.input
feeds = {images.name: np.ones([dim.dim_value for dim in images.type.tensor_type.shape.dim], np.float32)}
print(json.dumps({name: value.tolist() for name, value in onnxlint.Pipeline("stages", ["CPUExecutionProvider"]).run(feeds).items()}))
"""
    assert json.loads(call(python, "-c", script)) == json.loads(call(sys.executable, "-c", script))


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="the OpenVINO build needs more packages elsewhere")
def test_another_build_is_left_alone_and_used():
    python = environment_with("onnxruntime-openvino", ROOT)
    listed = call(python, "-c", "import onnxruntime; print(onnxruntime.get_available_providers())")
    assert "OpenVINOExecutionProvider" in listed
    Path("relu.onnxtxt").write_text(
        '<ir_version: 8, opset_import: ["" : 17]> g (float[2] x) => (float[2] y) { y = Relu(x) }'
    )
    no_cache = os.environ | {"ONNXLINT_CACHE_DIR": str(Path("cache").absolute())}
    command = [python, "-m", "onnxlint", "check", "relu.onnxtxt", "--ep", "openvino", "--probe", "--offline"]
    assert "ran on OpenVINO" in call(*command, env=no_cache)
