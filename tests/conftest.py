import os

import pytest
from hypothesis import HealthCheck, settings

from onnxlint.runtime.runtimes import Runtimes

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["ONNXLINT_TRACEBACK"] = "1"

# The same examples in every run. ONNXLINT_TEST_EXAMPLES=2000 makes a long one, with those and more.
settings.register_profile(
    "seeded",
    max_examples=int(os.environ.get("ONNXLINT_TEST_EXAMPLES", "25")),
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True)
def results_folder(tmp_path_factory, monkeypatch):
    """Each test has its own cached results; the installed releases stay shared."""
    folder = tmp_path_factory.mktemp("cache")
    monkeypatch.setattr("onnxlint.cache.cache_folder", lambda: folder)
    return folder / "results"


@pytest.fixture(scope="session")
def runtimes():
    with Runtimes() as shared:
        yield shared
