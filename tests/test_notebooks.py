"""Notebooks, comments that ignore a finding, and Python that this interpreter cannot read."""

import json
import sys
from pathlib import Path

import pytest
from support import codes, onnxlint_cli

import onnxlint

IMPORT = "import onnxruntime as rt"
WRONG = "eps = ['CudaExecutionProvider']"
SESSION = "s = rt.InferenceSession('m', providers=eps)"
BASELINE = ["--baseline", "accepted.json"]


def document(*sources, **metadata):
    cells = [{"cell_type": "markdown", "metadata": {"source": "a book"}, "source": [f"{WRONG}\n", SESSION]}]
    for source in sources:
        cells.append({"cell_type": "code", "outputs": [], "source": source.splitlines(keepends=True)})
    return {"cells": cells, "metadata": metadata, "nbformat": 4, "nbformat_minor": 4}


def notebook(*sources, name="demo.ipynb", **metadata):
    """Its first cell is Markdown."""
    Path(name).write_text(json.dumps(document(*sources, **metadata), indent=1), encoding="utf-8")
    return name


def places(report):
    return [(finding.code, finding.cell, finding.line, finding.column) for finding in report.findings]


def test_cells_are_one_program():
    report = onnxlint.check(notebook(IMPORT, "", f"x = 1  # \u2028\f\n{WRONG}\n", SESSION))
    assert places(report) == [("SRC001", 4, 2, 8)]
    assert codes(onnxlint.check(notebook(IMPORT, WRONG, "eps = ['CPUExecutionProvider']", SESSION))) == []


@pytest.mark.parametrize(
    "before",
    [
        "%matplotlib inline",
        "!echo it's (here",
        "!pip install a \\\n    b \\\n    'c",
        "if colab:\n    !pip install a\n    %cd b\nelse:\n    pass",
        "files = !ls\nhome, _ = %env HOME",
        "rt.InferenceSession?\n??rt",
        "pip install onnxruntime",
        "%%time",
        "\n%%capture --no-stderr out",
        "%time for _ in range(3): pass",
        "x = (7\n% 2\n!= 1)",
        "text = '''\n!not a command'''",
        "await ready()",
    ],
)
def test_ipython_syntax_moves_no_line(before):
    report = onnxlint.check(notebook(IMPORT, f"{before}\n{WRONG}", SESSION))
    assert (places(report), report.skipped) == ([("SRC001", 3, before.count("\n") + 2, 8)], ())


@pytest.mark.parametrize("cell", [f"%time {WRONG}", f"  !ls\n  {WRONG}", WRONG.replace("=", "= %time")])
def test_timed_and_indented_code_is_read(cell):
    [finding] = onnxlint.check(notebook(IMPORT, cell, SESSION)).findings
    assert cell.split("\n")[finding.line - 1][finding.column - 1 :] == "'CudaExecutionProvider']"


@pytest.mark.parametrize(
    "cell", ["eps = !cat providers", "eps = = other()", "eps.clear(", f"%%bash\n{WRONG}"]
)
def test_a_value_that_may_have_changed_is_not_reported(cell):
    first = "eps = []" if "bash" in cell else WRONG
    assert codes(onnxlint.check(notebook(IMPORT, first, cell, SESSION))) == []


@pytest.mark.parametrize(("provider", "code"), [("QNN", "SRC004"), ("Stvm", "TVM001")])
def test_unseen_code_may_have_registered_the_provider(provider, code):
    start = f"{IMPORT}, onnxruntime_qnn\neps = ['{provider}ExecutionProvider']"
    found = [
        codes(onnxlint.check(notebook(start, cell, SESSION))) for cell in ("%ls", "%run setup.py", "def")
    ]
    assert found == [[code], [], []]


def test_a_broken_cell_is_named_and_stops_no_other():
    name = notebook(
        IMPORT, WRONG, "x = 1\nprint(rt, x", SESSION, f"%%writefile app.py\n{SESSION}", "%%bash\nls"
    )
    done = onnxlint_cli("check", name)
    assert (done.code, "demo.ipynb:cell 3:1:8: error SRC001" in done.out) == (1, True)
    assert "2 cells skipped" in done.out
    assert "cell 4 was skipped: not valid Python" in done.err and "(line 2)" in done.err
    assert "cell 6 was skipped: it is given to %%writefile" in done.err
    assert onnxlint_cli("check", name) == done  # from the cache


def test_advice_names_the_cell():
    cells = [f"{IMPORT}\no = rt.SessionOptions()", "rt.InferenceSession('m', o)"]
    [finding] = onnxlint.check(notebook(*cells, "\no.register_custom_ops_library('a')")).findings
    assert finding.advice == "move the call on line 2 of cell 4 up"


@pytest.mark.parametrize("metadata", [{"kernelspec": {"language": "R"}}, {"language_info": {"name": "R"}}])
def test_another_language_is_skipped(metadata):
    done = onnxlint_cli("check", notebook(IMPORT, WRONG, SESSION, **metadata))
    assert (done.code, "language is R" in done.err, "in 0 files" in done.out) == (0, True, True)


@pytest.mark.parametrize(("as_text", "indent"), [(True, 1), (False, 1), (False, None)])
def test_the_ways_of_saving(as_text, indent):
    content = document(f"{IMPORT}  # é\r\n{WRONG}\r\n", SESSION)
    if as_text:
        for cell in content["cells"]:
            cell["source"] = "".join(cell["source"])
    text = json.dumps(content, indent=indent, ensure_ascii=False)
    Path("demo.IPYNB").write_text(text, encoding="utf-8-sig", newline="\r\n")
    [finding] = onnxlint.check("demo.IPYNB").findings
    line = text.split("\n")[finding.file_line - 1]
    assert (finding.cell, finding.line, f"{WRONG}\\r" in line) == (2, 2, True)


@pytest.mark.parametrize(
    ("content", "code", "words"),
    [
        ("", 0, ""),
        ('{"nbformat": 3, "worksheets": []}', 0, "notebook format 3"),
        ('{"cells": [\n<<<<<<< HEAD', 2, "line 2"),
        ("[]", 2, "no list of cells"),
        ('{"cells": [1]}', 2, "cell 1 is not an object"),
        ('{"cells": [{"cell_type": "code", "source": [1]}]}', 2, "cell 1 is not text"),
    ],
)
def test_files_that_are_no_usual_notebook(content, code, words):
    Path("demo.ipynb").write_text(content)
    done = onnxlint_cli("check", "demo.ipynb")
    assert (done.code, words in done.err) == (code, True)


def test_folders_have_notebooks_but_no_checkpoints():
    Path(".ipynb_checkpoints").mkdir()
    notebook(IMPORT), notebook(IMPORT, name=".ipynb_checkpoints/demo-checkpoint.ipynb")
    assert [report.path for report in onnxlint.check_many(["."])] == ["demo.ipynb"]


def printed(output_format):
    return onnxlint_cli("check", "demo.ipynb", "--format", output_format).out


def test_every_format_names_the_cell_and_marks_the_line_in_the_file():
    notebook(IMPORT, f"x = 1\n{WRONG}\ny = 2", SESSION, "def")
    in_file = Path("demo.ipynb").read_text().split("\n").index('    "x = 1\\n",') + 2
    [file] = json.loads(printed("json"))["files"]
    assert [file["findings"][0][key] for key in ("cell", "line", "file_line")] == [3, 2, in_file]
    assert [part["cell"] for part in file["skipped"]] == [5]
    [run] = json.loads(printed("sarif"))["runs"]
    [result] = run["results"]
    assert result["locations"][0]["physicalLocation"]["region"] == {"startLine": in_file}
    assert result["message"]["text"].startswith("cell 3, line 2: there is no provider")
    assert "cell 5 was skipped" in run["invocations"][0]["toolExecutionNotifications"][0]["message"]["text"]
    assert f"line={in_file},title=SRC001 unknown-provider::cell 3, line 2: there" in printed("github")
    assert "::notice file=demo.ipynb,title=onnxlint::cell 5 was skipped" in printed("github")
    assert "SRC001** cell 3, line 2: there" in printed("markdown")


def test_a_finding_stays_the_same_when_cells_move():
    def fingerprint():
        return json.loads(printed("sarif"))["runs"][0]["results"][0]["partialFingerprints"]

    notebook(IMPORT, WRONG, SESSION)
    first = fingerprint()
    onnxlint_cli("check", ".", *BASELINE, "--update-baseline")
    notebook("x = 1", IMPORT, f"y = 2\n{WRONG}\nz = 3", SESSION)
    assert (fingerprint(), onnxlint_cli("check", ".", *BASELINE).code) == (first, 0)
    notebook(IMPORT, WRONG, SESSION, WRONG, SESSION)
    assert onnxlint_cli("check", ".", *BASELINE).code == 1


@pytest.mark.parametrize(
    ("comment", "left"),
    [
        ("# onnxlint: ignore", []),
        ("# noqa  # onnxlint: ignore[TVM, unknown-provider] it is ours", []),
        ("# onnxlint: ignore[SRC002]", ["SRC001"]),
        ("\n# onnxlint: ignore", ["SRC001"]),
    ],
)
def test_a_comment_ignores_findings_on_its_line(comment, left):
    cells = [IMPORT, f"{WRONG}  {comment}", SESSION]
    Path("app.py").write_text("\n".join(cells))
    assert codes(onnxlint.check("app.py")) == codes(onnxlint.check(notebook(*cells))) == left


def test_a_comment_that_names_no_rule_is_an_error():
    with pytest.raises(onnxlint.UsageError, match=r"line 1 of cell 3: no rule matches 'SCR001'"):
        onnxlint.check(notebook(IMPORT, f"{WRONG}  # onnxlint: ignore[SCR001]", SESSION))


@pytest.mark.parametrize(
    ("since", "source"),
    [
        ((3, 12), "type Vec = list[float]"),
        ((3, 12), "class Box[\n    T,\n]: ..."),
        ((3, 12), 'print(f"{row["key"]}")'),
        ((3, 12), "print(f\"{'\\n'.join(rows)}\")"),
        ((3, 12), 'print(f"{\n    row\n}")'),
        ((3, 13), "def first[T = int](items: list[T]): ..."),
        ((3, 14), 'query = t"{name}"'),
        ((3, 14), "try: ...\nexcept KeyError, IndexError: ..."),
        ((3, 15), "lazy import json"),
        ((3, 15), "flat = [*row for row in rows]"),
    ],
)
def test_newer_syntax_is_skipped_with_a_notice(since, source):
    Path("new.py").write_text(source)
    done = onnxlint_cli("check", ".")
    is_too_new = sys.version_info < since
    assert (done.code, "new.py: the file was skipped" in done.err) == (0, is_too_new)
    assert ("1 file skipped" in done.out) is is_too_new


@pytest.mark.parametrize("source", ["print(f'{x}'", "print 'cat'", "type(x = 1", "if x\n  y", "x = f'{a b}'"])
def test_a_mistake_is_still_an_error(source):
    Path("broken.py").write_text(source)
    done = onnxlint_cli("check", ".")
    assert (done.code, "not valid Python 3." in done.err) == (2, True)


def test_a_skipped_file_keeps_its_entries_in_the_baseline():
    notebook(IMPORT, WRONG, SESSION)
    onnxlint_cli("check", ".", *BASELINE, "--update-baseline")
    notebook(IMPORT, WRONG, SESSION, kernelspec={"language": "R"})
    onnxlint_cli("check", ".", *BASELINE, "--update-baseline")
    assert list(json.loads(Path("accepted.json").read_text())["files"]) == ["demo.ipynb"]
