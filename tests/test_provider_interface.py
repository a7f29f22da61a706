"""A provider is one package: the core knows none by name, and a plugin can add one."""

import ast
import subprocess
import sys

import numpy as np
import onnx
import onnxruntime
import pytest
from installing import entry_points_of
from support import ROOT, onnxlint_cli, ops, save

from onnxlint.known_providers import all_providers
from onnxlint.registry import all_rules

TOY = ROOT / "examples" / "provider"
MLP = TOY / "mlp.onnxtxt"
SOURCE = ROOT / "onnxlint"
PROVIDERS = {"onnxlint.providers": {"provider": "third_party:PROVIDER"}}
JSON = ("--format", "json")


@pytest.fixture
def toy(install):
    install(entry_points_of(TOY))


def test_the_toy_provider_gets_check(toy):
    dynamic = onnxlint_cli("check", MLP, "--ep", "toy", *JSON).findings
    assert [finding["message"] for finding in dynamic] == [
        "Toy takes no node, so the whole model runs on the CPU"
    ]
    [pinned] = onnxlint_cli("check", MLP, "--ep", "ToyExecutionProvider", "--dim", "batch=1", *JSON).findings
    assert pinned["message"] == "1 node (Neg) could run on Toy in another form"
    assert (
        "fast_gelu is 0 or 1" in onnxlint_cli("check", MLP, "--ep", "toy", "--ep-option", "fast_gelu=2").err
    )


def test_the_toy_provider_gets_partitions(toy):
    [dynamic] = onnxlint_cli("partitions", MLP, "--ep", "toy", *JSON).files
    assert (dynamic["partitions"], dynamic["evidence"]) == (0, "predicted")
    assert any(cause["dims"] == {"batch": 1} for cause in dynamic["causes"])
    [pinned] = onnxlint_cli("partitions", MLP, "--ep", "toy", "--dim", "batch=1", *JSON).files
    assert [node["partition"] for node in pinned["nodes"]] == [0, None, 1, 1]
    assert pinned["nodes"][1]["reason"] == "Toy has no Neg"


def test_the_toy_provider_gets_fix(toy):
    [report] = onnxlint_cli("fix", MLP, "--ep", "toy", "--dim", "batch=1", "-o", "out.onnx", *JSON).files
    [plan] = report["plans"]
    assert (plan["before"]["partitions"], plan["after"]["partitions"]) == (0, 1)
    assert "toy" in [trial["target"]["ep"] for trial in report["trials"] if trial["status"] == "passed"]
    assert "Neg" not in ops(onnx.load("out.onnx"))
    x, w = np.ones((1, 4), np.float32), np.eye(4, dtype=np.float32)
    [y] = onnxruntime.InferenceSession("out.onnx").run(None, {"x": x, "w1": w, "w2": w})
    np.testing.assert_allclose(y, 1 / (1 + np.exp(x)), rtol=1e-6)


@pytest.mark.parametrize(("fast_gelu", "op_type"), [("0", "BiasGelu"), ("1", "FastGelu")])
def test_the_toy_provider_gets_probe_with_its_own_session_settings(toy, fast_gelu, op_type):
    model = onnx.parser.parse_model(
        """<ir_version: 8, opset_import: ["" : 17, "com.microsoft" : 1]>
        g (float[1,2,2] x) => (float[1,2,2] y) <float[2] b = {1, 2}> { y = com.microsoft.BiasGelu(x, b) }"""
    )
    flags = ["--ep", "toy", "--ep-option", f"fast_gelu={fast_gelu}", "--save-optimized", "ran.onnx"]
    [report] = onnxlint_cli("probe", save(model), *flags, *JSON).files
    assert {(cell["target"]["ep"], cell["verdict"]) for cell in report["cells"]} == {("toy", "ok")}
    assert ops(onnx.load("ran.onnx")) == [op_type]


def test_a_plugin_can_take_over_a_provider_of_which_only_the_name_is_known(install):
    source = "from toy_provider import ToySupport\nPROVIDER = Provider('nnapi', 'NnapiExecutionProvider', 'NNAPI', ToySupport)"
    install(PROVIDERS, source)
    [report] = onnxlint_cli("partitions", MLP, "--ep", "nnapi", "--dim", "batch=1", *JSON).files
    assert (report["partitions"], report["not_run"]) == (
        2,
        "this build of ONNX Runtime does not have the provider",
    )


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("'Toy', 'ToyExecutionProvider', 'Toy'", "in lower case"),
        ("'coreml', 'ToyExecutionProvider', 'Toy'", "calls its provider 'coreml'"),
        ("'toy', 'ToyExecutionProvider', 'Toy', aliases=('trt',)", "calls its provider 'trt'"),
        ("'toy', 'ToyExecutionProvider', ''", "needs a name and a title"),
        ("'toy', 'ToyExecutionProvider', 'Toy', ToySupport()", "not an instance"),
        ("'toy', 'ToyExecutionProvider', 'Toy', Support", "needs a Support with a `refusal` method"),
        ("'toy', 'ToyExecutionProvider', 'Toy', platforms=('amiga',)", "needs `platforms`"),
        ("'toy', 'ToyExecutionProvider', 'Toy', options={'a': None}", "needs an Option"),
    ],
)
def test_a_provider_that_could_not_work_is_refused_on_load(install, arguments, cause):
    install(PROVIDERS, f"from toy_provider import ToySupport\nPROVIDER = Provider({arguments})")
    done = onnxlint_cli("check", MLP, "--static")
    assert done.code == 2
    assert "the plugin 'third_party:PROVIDER'" in done.err
    assert cause in done.err


def providers_named_in(source):
    """By a string that is one of their names, or by an import from their package. The CPU is in every session."""
    by_word = {}
    for provider in all_providers():
        for word in (provider.key, provider.name, *provider.aliases):
            by_word.setdefault(word, provider.key)  # wasm is the CPU provider too
    words = set()
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            words.add(node.value)
        elif isinstance(node, ast.ImportFrom) and (node.module or "").startswith("onnxlint.providers"):
            words.update(f"{node.module}.{alias.name}".split(".")[2] for alias in node.names)
    return {by_word[word] for word in words & by_word.keys()} - {"cpu"}


def own_providers(path):
    """A rule may know the providers that it is limited to, and so may the files of a provider's folder."""
    parts = path.relative_to(SOURCE).with_suffix("").parts
    if parts[0] != "rules":
        return set()
    rule = getattr(sys.modules.get(".".join(["onnxlint", *parts])), "RULE", None)
    own = {parts[1], *(rule.eps if rule else ())}
    return own | {"stvm"} if "tvm" in own else own


def test_no_code_outside_a_provider_and_its_rules_knows_it_by_name():
    assert all_rules()
    strays = {}
    for path in SOURCE.rglob("*.py"):
        if path.is_relative_to(SOURCE / "providers") or path.name == "known_providers.py":
            continue
        if named := providers_named_in(path.read_text(encoding="utf-8")) - own_providers(path):
            strays[path.relative_to(SOURCE).as_posix()] = named
    assert strays == {}


def test_what_providers_share_knows_none_by_name():
    shared = [path for path in (SOURCE / "providers").glob("*.py") if path.name != "others.py"]
    assert [path.name for path in shared if providers_named_in(path.read_text(encoding="utf-8"))] == []


@pytest.mark.parametrize(
    "line",
    [
        "if target.ep == 'coreml': pass",
        "TABLE = {'CoreMLExecutionProvider': 1}",
        "from onnxlint.providers import coreml",
        "from onnxlint.providers.coreml.setup import Setup",
    ],
)
def test_the_search_for_names_finds_them(line):
    assert providers_named_in(line) == {"coreml"}


def test_the_providers_names_come_without_onnx():
    code = (
        "import sys; from onnxlint.known_providers import all_providers; all_providers(); print(*sys.modules)"
    )
    imported = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    ).stdout.split()
    assert "onnxlint.providers.coreml" in imported
    assert {"onnx", "numpy"}.isdisjoint(imported)
