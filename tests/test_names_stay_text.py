"""A name in a model drives no terminal, renderer, runner or shell."""

import json
import os
import shlex

import pytest
from markdown_it import MarkdownIt
from support import DETECTOR, onnxlint_cli, parse, save

NAMES = [
    "\x1b]0;title\x07\x1b[2J\x9b31m\u202e",
    "[bold red]x[/]",
    "a\n::error::forged\r##[error]forged",
    "'<img src=x onerror=alert(1)>'` [link](https://example.com) @team **b** | www.example.com\n# heading",
    '$(touch ran); `touch ran` " %0A',
]


@pytest.fixture(params=NAMES, ids=["escapes", "markup", "commands", "markdown", "shell"])
def name(request):
    """Of a node, a tensor and a dim in a model that has findings."""
    model = parse(DETECTOR.read_text(encoding="utf-8"))
    for node in model.graph.node:
        node.name = f"{request.param}{node.name}"
    for info in (*model.graph.input, *model.graph.output):
        info.type.tensor_type.shape.dim[0].dim_param = request.param
    save(model)
    return request.param


def output(command, *flags):
    done = onnxlint_cli(command, "model.onnx", "--ep", "coreml", "--ort", "1.18", *flags)
    assert "best_class" in done.out
    return done.out


@pytest.mark.parametrize("command", [["check"], ["partitions", "--all"], ["fix", "--diff"]], ids=" ".join)
def test_in_the_terminal(name, command):
    lines = output(*command).split("\n")
    assert all(line.isprintable() and not line.startswith(("::", "#")) for line in lines)
    assert not name.isprintable() or any(name in line for line in lines) or "--diff" in command


def test_in_markdown(name):
    tokens = MarkdownIt("commonmark").enable("table").parse(output("check", "--format", "markdown"))
    inline = [child for token in tokens for child in token.children or []]
    assert {child.type for child in inline} <= {
        "text",
        "text_special",
        "code_inline",
        "strong_open",
        "strong_close",
    }
    assert not any(
        word in child.content
        for child in inline
        if child.type == "text"
        for word in ("@team", "://", "www.e")
    )
    assert [token.tag for token in tokens if token.type == "heading_open"] == ["h2", "h3"]


def test_in_annotations(name):
    lines = output("check", "--format", "github").splitlines()
    assert len(lines) == len(json.loads(output("check", "--format", "json"))["files"][0]["findings"])
    assert all(line.isprintable() and " file=model.onnx," in line for line in lines)


@pytest.mark.skipif(os.name == "nt", reason="POSIX quoting")
@pytest.mark.parametrize("word", ["$(touch ran); `touch ran` '\"", "-rf x"])
def test_in_a_suggested_command(word):
    save(
        "g (int32[n] a, int64[n] b) => (int64[n] y) { y = Min(b, a) }".replace("[n]", "[QQ]"), f"{word}.onnx"
    )
    done = onnxlint_cli("check", "--dim", "QQ=4", "--", f"{word}.onnx")
    [line] = [line for line in done.out.splitlines() if line.startswith("  fix ")]
    words = shlex.split(line)[2:]
    assert words[1].removeprefix("./") == f"{word}.onnx"
    assert onnxlint_cli(*words).code == 0
