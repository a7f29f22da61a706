import os
import sys

import pytest
from hypothesis import HealthCheck, settings
from installing import EXAMPLES, write_metadata

from onnxlint import registry
from onnxlint.known_providers import all_providers, provider_of
from onnxlint.runtime.runtimes import Runtimes, _new_worker

MOST_WORKERS = 12

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["ONNXLINT_TRACEBACK"] = "1"
os.environ["OPENBLAS_NUM_THREADS"] = "1"  # its idle threads are a third of what a worker costs to start
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # or each child process compiles its imports again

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
    monkeypatch.setattr("onnxlint.store.cache.cache_folder", lambda: folder)
    return folder / "results"


@pytest.fixture(scope="session")
def worker_pool():
    pool = {}
    yield pool
    for worker in pool.values():
        worker.close()


@pytest.fixture(autouse=True)
def shared_workers(request, worker_pool, monkeypatch):
    """Starting a worker costs more than most tests do, so they share them, unless marked `own_workers`."""

    def from_pool(_, python):
        environment = {name: value for name, value in os.environ.items() if name != "PYTEST_CURRENT_TEST"}
        key = (python, *sorted(environment.items()))
        worker_pool[key] = worker_pool.pop(key, None) or _new_worker(python)
        if len(worker_pool) > MOST_WORKERS:
            worker_pool.pop(next(iter(worker_pool))).close()
        return worker_pool[key]

    if not request.node.get_closest_marker("own_workers"):
        monkeypatch.setattr(Runtimes, "_worker", from_pool)


@pytest.fixture(scope="session")
def runtimes():
    with Runtimes() as shared:
        yield shared


@pytest.fixture
def install(monkeypatch):
    """Adds entry points to this process for one test. A `source` is the module `third_party`."""

    def forget():
        for found in (registry.all_rules, registry.all_fixers, all_providers, provider_of):
            found.cache_clear()
        sys.modules.pop("third_party", None)

    def add(groups, source=""):
        site = write_metadata(groups)
        (site / "third_party.py").write_text(f"from onnxlint.plugin import *\n{source}", encoding="utf-8")
        for folder in (*EXAMPLES, site):
            monkeypatch.syspath_prepend(folder)
        forget()

    monkeypatch.setattr("onnxlint.entry_points._sources", {})
    yield add
    forget()
