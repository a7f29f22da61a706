import os

import pytest

from onnxlint.runtime.runtimes import Runtimes

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["ONNXLINT_TRACEBACK"] = "1"


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def runtimes():
    with Runtimes() as shared:
        yield shared
