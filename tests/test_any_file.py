"""Unusual files that are fine give the clean result, and hostile ones a quick refusal."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper
from support import dense, onnxlint_cli, parse, run, save

from onnxlint.model.graph import MAX_NODES

posix_only = pytest.mark.skipif(os.name == "nt", reason="needs POSIX links, modes or limits")


def assert_clean_and_fixable(path):
    done = onnxlint_cli("check", path, "--probe", "--format", "json")
    assert (done.code, done.findings) == (0, []), done.err
    assert onnxlint_cli("partitions", path, "--ep", "coreml").code == 0
    done = onnxlint_cli("fix", path, "--dim", "batch=2", "-o", "out/fixed.onnx", "--format", "json")
    assert (done.code, done.files[0]["verified"]) == (0, True), done.out + done.err
    return onnx.load("out/fixed.onnx")


@pytest.mark.parametrize("is_external", [False, True])
@pytest.mark.parametrize("name", ["MODEL.ONNX", "my models/a b.onnx", "模型/modèle.onnx", "-dash/[a]*.onnx"])
def test_any_path(name, is_external):
    if os.name == "nt" and "*" in name:
        pytest.skip("no such file name on Windows")
    path = save(dense(), name, format="protobuf", save_as_external_data=is_external, location="wé ights")
    assert_clean_and_fixable(f"./{path}")
    assert len(onnxlint_cli("check", f"./{path.parent}", "--format", "json").files) >= 1


def test_hard_links():
    save(dense(), "first/model.onnx", save_as_external_data=True, location="w.bin")
    Path("second").mkdir()
    for name in ("model.onnx", "w.bin"):
        Path("second", name).hardlink_to(Path("first", name))
    assert_clean_and_fixable("second/model.onnx")


@posix_only
def test_a_read_only_folder_is_never_written_to():
    save(dense(), "kept/model.onnx", save_as_external_data=True, location="w.bin")
    Path("kept").chmod(0o555)
    before = Path("kept").stat().st_mtime_ns  # the mode does not hold root back
    try:
        assert_clean_and_fixable("kept/model.onnx")
        assert Path("kept").stat().st_mtime_ns == before
    finally:
        Path("kept").chmod(0o755)


@pytest.mark.parametrize("name", ["model.onnxtxt", "model.onnxjson", "model.textproto"])
@pytest.mark.parametrize(
    ("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")]
)
def test_models_as_text(name, encoding, newline):
    text = save(dense(8), name).read_text(encoding="utf-8")
    Path(name).write_text(text, encoding=encoding, newline=newline)
    assert_clean_and_fixable(name)


def test_a_classifier_with_map_and_sequence_outputs():
    model = parse(
        """g (float[batch,2] x) => (int64[batch] label, seq(map(int64, float)) chances) {
            label, scores = ai.onnx.ml.LinearClassifier<classlabels_ints = [0, 1], coefficients = [1.0, 2.0, 3.0, 4.0], intercepts = [0.0, 1.0]>(x)
            chances = ai.onnx.ml.ZipMap<classlabels_int64s = [0, 1]>(scores) }""",
        domains=["ai.onnx.ml"],
    )
    fixed = assert_clean_and_fixable(save(model))
    assert run(fixed, x=np.ones((2, 2), np.float32))[1] == [{0: 3.0, 1: 8.0}] * 2


def test_a_sparse_initializer_is_kept():
    model = parse("g (float[batch,4] x) => (float[batch,4] y) { y = Add(x, few) }")
    values = helper.make_tensor("few", TensorProto.FLOAT, [1], [5])
    model.graph.sparse_initializer.append(
        helper.make_sparse_tensor(values, helper.make_tensor("at", TensorProto.INT64, [1], [2]), [4])
    )
    assert assert_clean_and_fixable(save(model)).graph.sparse_initializer == model.graph.sparse_initializer


def test_inner_names_that_are_not_utf8_are_spelled_out_and_doc_strings_kept():
    model = parse("g (float[batch] x) => (float[batch] y) { [QQ] QQ = Neg(x) y = Abs(QQ) }")
    model.doc_string = "QQ"
    Path("model.onnx").write_bytes(model.SerializeToString().replace(b"QQ", b"\xb2\xe3"))
    fixed = assert_clean_and_fixable("model.onnx")
    assert (fixed.graph.node[0].name, fixed.doc_string) == (r"\xb2\xe3", b"\xb2\xe3")


def test_strings():
    text = (
        'g (string[batch] x) => (string[?] y) <string[2] more = {"é", "b"}> { y = Concat<axis = 0>(x, more) }'
    )
    assert_clean_and_fixable(save(text))


@pytest.mark.parametrize(("dtype", "size"), [("INT4", 2048), ("UINT4", 2048), ("FLOAT8E4M3FN", 4096)])
def test_narrow_weights(dtype, size):
    model = parse(
        "g (float[batch,64] x) => (float[batch,64] y) <float scale = {0.1}> { d = DequantizeLinear(w, scale) y = MatMul(x, d) }",
        opset=21,
        ir=10,
    )
    content = np.random.default_rng(0).integers(0, 100, size, np.uint8).tobytes()
    model.graph.initializer.add(
        name="w", data_type=getattr(TensorProto, dtype), dims=[64, 64], raw_data=content
    )
    fixed = assert_clean_and_fixable(save(model))
    assert content in [tensor.raw_data for tensor in fixed.graph.initializer]


@pytest.mark.parametrize("name", ["input:0", "/encoder/in put", "a=b"])
@pytest.mark.parametrize("shape", ["1x3x4x4", "1,3,4,4", "[1, 3, 4, 4]", "(1,3,4,4)", "1X3X4X4"])
def test_shapes_as_people_type_them(name, shape):
    save(f'g (float[n,3,h,w] "{name}") => (float[n,3,h,w] y) {{ y = Relu("{name}") }}')
    assert onnxlint_cli("fix", "model.onnx", "--shape", f"{name}={shape}").code == 0
    dims = onnx.load("model.fixed.onnx").graph.output[0].type.tensor_type.shape.dim
    assert [dim.dim_value for dim in dims] == [1, 3, 4, 4]


@pytest.mark.parametrize(
    ("first", "encoding"), [("", "utf-8-sig"), ("# -*- coding: latin-1 -*-\n", "latin-1"), ("", "utf-8")]
)
def test_python_files_in_any_encoding_are_read_and_never_run(first, encoding):
    source = (
        f"{first}import onnxruntime  # é\nopen('ran', 'w')\n"
        "onnxruntime.InferenceSession('m', providers=['CudaExecutionProvider'])\n"
    )
    Path("app.py").write_text(source, encoding=encoding, newline="\r\n")
    [finding] = onnxlint_cli("check", "app.py", "--format", "json").findings
    assert finding["line"] == source.count("\n")
    assert not Path("ran").exists()


@pytest.mark.parametrize("file", ["onnxlint.toml", "pyproject.toml"])
def test_settings_with_a_byte_order_mark_and_crlf(file):
    table = "[tool.onnxlint]\n" if file == "pyproject.toml" else ""
    Path(file).write_text(f'{table}ignore = ["TYP001"] # é\n', encoding="utf-8-sig", newline="\r\n")
    save("g (int32[4] a, int64[4] b) => (int64[4] y) { y = Min(b, a) }")
    assert [onnxlint_cli("check", "model.onnx", *flags).code for flags in ([], ["--isolated"])] == [0, 1]


def doubling_functions(count):
    functions = "".join(
        f'<domain: "local", opset_import: ["" : 17, "local" : 1]> f{n} (v) => (r) {{ h = local.f{n + 1}(v) r = local.f{n + 1}(h) }}\n'
        for n in range(count)
    )
    last = f'<domain: "local", opset_import: ["" : 17]> f{count} (v) => (r) {{ r = Neg(v) }}'
    return save(
        parse(f"g (float[2] x) => (float[2] y) {{ y = local.f0(x) }}\n{functions}{last}", domains=["local"])
    )


def nested_on_the_wire():
    def wrapped(number, body):
        length, size = bytearray(), len(body)
        while size >= 128:
            length.append(size & 127 | 128)
            size >>= 7
        return bytes([number << 3 | 2, *length, size]) + body

    graph = b""
    for _ in range(3000):
        graph = wrapped(1, wrapped(5, wrapped(6, graph)))
    Path("model.onnx").write_bytes(b"\x08\x08" + wrapped(7, graph))
    return "model.onnx"


def nested_as_text():
    opening, closing = "y = If(c) <then_branch = g () => (y) { " * 50_000, "}>" * 50_000
    Path("model.onnxtxt").write_text(f"g (bool c) => (float y) {{ {opening}{closing} }}")
    return "model.onnxtxt"


def nested_as_json():
    Path("model.onnxjson").write_text('{"graph":' + '{"node":[{"attribute":[{"g":' * 50_000)
    return "model.onnxjson"


def too_many_nodes():
    Path("model.onnx").write_bytes(
        onnx.ModelProto(ir_version=8, graph={"node": [onnx.NodeProto()] * 1000}).SerializeToString()
        * (MAX_NODES // 1000 + 1)
    )
    return "model.onnx"


def huge_constant():
    return save(
        "g (float[1] x) => (float[1] y) <int64[3] s = {100000, 100000, 100}> { c = ConstantOfShape(s) m = ReduceSum<keepdims = 0>(c) y = Add(x, m) }"
    )


CAPPED = """
import resource, sys
resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30))
resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
from onnxlint.cli import main
main()
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the cap on memory")
@pytest.mark.parametrize(
    ("make", "command", "cause"),
    [
        (lambda: doubling_functions(40), ["check"], "more than 1,000,000 nodes"),
        (lambda: doubling_functions(500), ["check"], "nested more than 100 deep"),
        (too_many_nodes, ["check"], "more than 1,000,000 nodes"),
        (nested_on_the_wire, ["check"], "nested more than 100 deep"),
        (nested_as_text, ["check"], "nested more than 100 deep"),
        (nested_as_json, ["check"], "not a model in the json format"),
        (huge_constant, ["check", "--probe"], "computed constants"),
        (huge_constant, ["partitions", "--ep", "coreml"], "computed constants"),
        (huge_constant, ["fix", "--simplify"], "computed constants"),
    ],
)
@pytest.mark.slow
def test_past_a_limit_a_model_is_refused_under_a_cap_on_memory_and_time(make, command, cause):
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    arguments = [sys.executable, "-c", CAPPED, *command, "--no-cache", str(make())]
    done = subprocess.run(arguments, capture_output=True, text=True, check=False, env=environment)
    [line] = done.stderr.splitlines()
    assert (done.returncode, cause in line) == (2, True), line


def test_a_plain_check_does_not_compute_a_huge_constant():
    assert onnxlint_cli("check", huge_constant()).code == 0


@posix_only
def test_a_pipe_is_refused_without_waiting_for_it():
    os.mkfifo("model.onnx")
    assert "a pipe or a device" in onnxlint_cli("check", "model.onnx").err


@pytest.mark.parametrize("command", [["check", "--probe"], ["fix", "--dim", "batch=1", "-o", "out/m.onnx"]])
def test_external_data_outside_the_folder_is_never_read(command):
    model = onnx.load(save(dense(), save_as_external_data=True, location="secret"), load_external_data=False)
    model.graph.initializer[0].external_data[0].value = "../secret"
    Path("inner").mkdir()
    Path("inner/model.onnx").write_bytes(model.SerializeToString())
    done = onnxlint_cli(*command, "inner/model.onnx")
    assert done.code and "inside the model's folder" in done.out + done.err
    assert not Path("out").exists()


def test_no_job_imports_the_runtime_into_our_own_process():
    code = (
        "import onnxlint, sys\n"
        "onnxlint.check('model.onnx', probe=True), onnxlint.partitions('model.onnx', ep='coreml')\n"
        "assert onnxlint.fix('model.onnx', dims={'batch': 1}, simplify=True).verified\n"
        "print({'onnxruntime', 'onnxsim'} & set(sys.modules))"
    )
    save(dense())
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
