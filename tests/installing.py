"""Run onnxlint as if a plugin were installed."""

import os
import subprocess
import sys
import tomllib
from pathlib import Path

from support import ROOT

EXAMPLES = (ROOT / "examples" / "plugin", ROOT / "examples" / "provider")


def entry_points_of(folder):
    return tomllib.loads((folder / "pyproject.toml").read_text(encoding="utf-8"))["project"]["entry-points"]


def write_metadata(groups):
    """What an installer would write. Gives the folder to put on the path."""
    folder = Path("site/example-1.dist-info").absolute()
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "METADATA").write_text("Name: example\nVersion: 1\n")
    lines = []
    for group, points in groups.items():
        lines += [f"[{group}]", *(f"{name} = {value}" for name, value in points.items())]
    (folder / "entry_points.txt").write_text("\n".join(lines))
    return folder.parent


def with_entry_points(groups, *arguments):
    folders = [*EXAMPLES, write_metadata(groups), ROOT]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, folders))}
    command = [sys.executable, "-m", "onnxlint", *arguments, "--no-cache"]
    return subprocess.run(command, capture_output=True, text=True, check=False, env=environment)
