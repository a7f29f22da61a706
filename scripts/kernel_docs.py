"""Read the kernel lists in ONNX Runtime's docs/OperatorKernels.md, for builds that cannot list their own."""

import re
import subprocess
from collections.abc import Iterator
from pathlib import Path

Kernel = tuple[str, str, str, int, int, dict[str, list[str]]]
"""Provider, domain, op, first and last opset, and the types of each parameter."""


def documents(repository: Path) -> dict[int, str]:
    """The file as it was when each minor release branched off, from a git clone of ONNX Runtime."""

    def git(*arguments: str) -> str:
        return subprocess.check_output(["git", "-C", str(repository), *arguments], encoding="utf-8")

    found = {}
    for commit in git("log", "--format=%H", "--since=2023-02-01", "--", "VERSION_NUMBER").split():
        following = int(git("show", f"{commit}:VERSION_NUMBER").split(".")[1])
        found[following - 1] = git("show", f"{commit}:docs/OperatorKernels.md")
    return found


def kernels_in(document: str) -> Iterator[Kernel]:
    provider = domain = op = ""
    for line in document.splitlines():
        if heading := re.match(r"## Operators implemented by (\w+)", line):
            provider = heading[1]
        elif heading := re.match(r"\|\*\*Operator Domain:\*\* \*(.+?)\*", line):
            domain = "" if heading[1] == "ai.onnx" else heading[1]
        elif row := re.match(r"\|(\w*)\|.*?\|(?:(\d+)(\+?)|\[(\d+), (\d+)\])\|([^|]*)", line):
            op = row[1] or op
            since, until = int(row[2] or row[4]), 999 if row[3] else int(row[2] or row[5])
            pairs = re.findall(r"\*\*(\w+)\*\* = (.+?)(?:<br/>|$)", row[6])
            yield provider, domain, op, since, until, {name: types.split(", ") for name, types in pairs}
