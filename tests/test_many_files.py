import multiprocessing
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

import pytest
from support import dense, onnxlint_cli, save

import onnxlint


@pytest.fixture
def zoo():
    for number in range(3):
        save(dense(), f"zoo/{number}_good.onnx")
        save("g (int32[4] a, int64[4] b) => (int64[4] y) { y = Min(b, a) }", f"zoo/{number}_mixed.onnx")
    Path("zoo/1_empty.onnx").touch()
    Path("onnxlint.toml").write_text('[[targets]]\nep = "coreml"')
    return "zoo"


def test_jobs_print_what_one_process_prints(zoo):
    alone, parallel = (onnxlint_cli("check", zoo, "--no-cache", "--dim", "batch=1", "-j", n) for n in (1, 2))
    assert alone == parallel
    assert (alone.code, alone.out.count("TYP001")) == (2, 3)


@pytest.mark.own_workers
@pytest.mark.parametrize(
    "make", [ThreadPoolExecutor, lambda n: ProcessPoolExecutor(n, multiprocessing.get_context("spawn"))]
)
@pytest.mark.slow
def test_the_api_takes_any_executor(zoo, make):
    with make(2) as executor:
        reports = onnxlint.check_many([zoo], executor=executor, cache=False, notify=lambda message: None)
    assert reports == onnxlint.check_many([zoo], cache=False)
    assert [type(report).__name__ for report in reports].count("Unreadable") == 1


@pytest.mark.parametrize("location", ["model.onnx_data", "weights/layer 0"])
def test_a_changed_data_file_stands_for_its_model(location):
    Path("models/weights").mkdir(parents=True)
    save(dense(), "models/model.onnx", save_as_external_data=True, location=location)
    save(dense(), "models/other.onnx")
    Path("models", location).write_bytes(b"cut")
    Path("Makefile").write_text("all:")
    done = onnxlint_cli("check", "--changed", Path("models", location), "Makefile", "--format", "json")
    assert (done.code, [Path(file["path"]).name for file in done.files]) == (1, ["model.onnx"])


def test_a_file_that_concerns_no_model_is_passed_over_only_with_changed():
    Path("Makefile").write_text("all:")
    assert [onnxlint_cli("check", "Makefile", *flags).code for flags in ([], ["--changed"])] == [2, 0]
