"""Which files a folder stands for, and what the patterns in the settings name."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support import onnxlint_cli, save

import onnxlint
from onnxlint.config.files import ConfigFile
from onnxlint.config.patterns import matches
from onnxlint.engine.files import expand

MIXED = "g (int32[4] a, int64[4] b) => (int64[4] y) { y = Min(b, a) }"
TREE = ["a.onnx", "keep.onnx", "m/a.onnx", "m/keep.onnx", "m/deep/a.onnx", "m/deep/keep.onnx", "n/m/a.onnx"]


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text, encoding="utf-8", newline="")


def found(*paths):
    files = expand(map(Path, paths), {"notify": lambda message: None}, scripts=True)
    return sorted(file.as_posix() for file in files)


@pytest.mark.parametrize(
    ("pattern", "path", "is_named"),
    [
        ("models/*.onnx", "models/deep/a.onnx", True),
        ("models?a.onnx", "models/a.onnx", True),
        ("models/*.onnx", "sub/models/a.onnx", False),
        ("a*.onnx", "a/b.onnx", True),
        ("a*.onnx", "sub/a/b.onnx", False),
        ("vendor", "sub/vendor/a.onnx", True),
        ("vendor", "vendors/a.onnx", False),
        ("./vendor", "sub/vendor/a.onnx", True),
        ("/vendor", "vendor/a.onnx", False),
        ("a.onnx/", "a.onnx", True),
        ("m/**/a.onnx", "m/a.onnx", True),
        ("m\\deep", "m/deep/a.onnx", True),
        ("[ab].onnx", "a.onnx", False),
        ("[ab].onnx", "[ab].onnx", True),
        ("!a.onnx", "!a.onnx", True),
        ("#a.onnx", "#a.onnx", True),
        ("A.onnx", "a.onnx", False),
        ("", "a.onnx", False),
    ],
)
def test_path_patterns(pattern, path, is_named):
    assert ConfigFile(Path("onnxlint.toml"), {}).names(Path(path), [pattern]) is is_named


def test_a_node_pattern_is_for_the_whole_name():
    assert matches("/head/box[0]/Add", "/head*[0]/Add")
    assert not matches("/head/Add", "/head")


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
@pytest.mark.parametrize(
    "ignores",
    [
        {".gitignore": "*.onnx\n!keep.onnx"},
        {".gitignore": "\ufeff/m/\r\n# a.onnx\r\n"},
        {".gitignore": "m/\n!m/keep.onnx"},
        {".gitignore": "m/**\n!m/keep.onnx\n!m/deep/keep.onnx"},
        {".gitignore": "*\n!*/\n!keep.onnx  "},
        {".gitignore": "a.onnx", "m/.gitignore": "!deep/\n!/a.onnx"},
        {".gitignore": "m\\\n[z-a]\n!\n/\na.onnx/\n[k]eep.*"},
        {".git/info/exclude": "a.onnx", "n/.gitignore": "!a.onnx"},
    ],
)
def test_a_folder_has_the_files_that_git_sees(ignores):
    subprocess.run(["git", "init", "-q"], check=True)
    write(dict.fromkeys(TREE, "") | ignores)
    command = ["git", "-c", "core.excludesFile=", "ls-files", "--others", "--exclude-standard", "*.onnx"]
    seen = subprocess.check_output(command, text=True).split()
    assert found(".") == sorted(seen) != sorted(TREE)


def test_parent_folders_count_up_to_the_root_of_the_repository(monkeypatch):
    write({".gitignore": "keep.onnx", "repo/.git/HEAD": "", "repo/.gitignore": "/m/deep/a.onnx"})
    write({f"repo/{name}": "" for name in TREE})
    monkeypatch.chdir("repo/m")
    assert found("deep") == ["deep/keep.onnx"]


def test_a_worktree_shares_the_excludes_of_its_repository():
    write({"main/.git/info/exclude": "a.onnx", "main/.git/worktrees/w/commondir": "../..\n"})
    write({"w/.git": "gitdir: ../main/.git/worktrees/w\n", "w/a.onnx": "", "w/b.onnx": ""})
    assert found("w") == ["w/b.onnx"]


def test_a_repository_inside_another_has_its_own_patterns():
    write({".git/HEAD": "", ".gitignore": "*.onnx", "a.onnx": "", "clone/.git/HEAD": "", "clone/a.onnx": ""})
    assert found(".") == ["clone/a.onnx"]


def test_an_ignored_file_or_folder_is_checked_when_it_is_named():
    write(dict.fromkeys(TREE, "") | {".git/HEAD": "", ".gitignore": "*.onnx\n/m/"})
    assert found("a.onnx", "m/deep") == ["a.onnx", "m/deep/a.onnx", "m/deep/keep.onnx"]


@pytest.fixture
def ignored_models():
    write({".git/HEAD": "", ".gitignore": "*.onnx", "app.py": ""})
    save(MIXED, "models/a.onnx"), save(MIXED, "models/b.onnx")


def test_models_that_are_passed_over_are_counted(ignored_models):
    done = onnxlint_cli("check", ".")
    assert done.code == 0 and "passed over 2 models" in done.err and "--no-respect-gitignore" in done.err
    write({"onnxlint.toml": 'exclude = ["b.onnx"]'})
    assert "passed over 1 model " in onnxlint_cli("check", ".").err
    assert "passed over" not in onnxlint_cli("check", ".", "models/a.onnx", "--static").err


@pytest.mark.parametrize("command", ["check", "probe", "partitions"])
def test_it_is_no_success_when_all_is_ignored(ignored_models, command):
    done = onnxlint_cli(command, "models", "--ep", "coreml")
    assert done.code == 2 and "nothing is left to check: passed over 2 files" in done.err


def test_gitignore_can_be_turned_off(ignored_models):
    assert onnxlint_cli("check", "models", "--static", "--no-respect-gitignore").out.count("TYP001") == 2
    assert len(onnxlint.check_many(["models"], static=True, respect_gitignore=False)) == 2
    write({"onnxlint.toml": "respect-gitignore = false"})
    assert onnxlint_cli("check", "models", "--static").out.count("TYP001") == 2


def test_pathspec_is_imported_only_for_a_pattern():
    write({".git/info/exclude": "# only a comment\n", "app.py": ""})
    code = (
        "import pathlib, sys; from onnxlint.engine.files import expand;"
        "print(*expand([pathlib.Path()], {}, scripts=True), 'pathspec' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == ["app.py", "False"]
