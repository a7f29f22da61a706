"""How the time of each rule and fixer grows from 10,000 to 100,000 nodes.

    python benchmarks/scaling.py [--nodes N] [CODE | FIXER ...]

Each example of the catalogue is repeated along one deep chain until the graph has that size, so the rule
or fixer has work in every copy. A rule's example is checked; a fixer's is repaired, without the
verifying sessions. The time is this process's own, which leaves out ONNX Runtime's.
"""

import argparse
import contextlib
import gc
import io
import shlex
import shutil
import sys
import tempfile
import time
from itertools import product
from pathlib import Path
from unittest import mock

import onnx
import onnx.parser

from onnxlint import cli
from onnxlint.engine.fix import _Fix
from onnxlint.model.model import nested

ROOT = Path(__file__).parent.parent


class Refused(Exception):
    """At that size the example is past one of the limits."""


def repeated(example: onnx.ModelProto, nodes: int) -> onnx.ModelProto:
    """A copy reads the output of the one before where that fits, and else the inputs one step further on."""
    large = onnx.ModelProto()
    large.CopyFrom(example)
    stored = {tensor.name for tensor in example.graph.initializer}
    fed = {
        info.name: info.type.tensor_type.elem_type for info in example.graph.input if info.name not in stored
    }
    size = sum(len(body.node) for body in nested(example.graph)) + len(fed)
    pairs = product(example.graph.input, example.graph.output)
    joined = next(((i.name, o.name) for i, o in pairs if i.type == o.type), ("", ""))
    for number in range(1, nodes // size):
        copy = onnx.GraphProto()
        copy.CopyFrom(example.graph)
        for graph in nested(copy):
            for item in (*graph.node, *graph.input, *graph.output, *graph.value_info, *graph.initializer):
                item.name += f"#{number}" * bool(item.name)
            for names in (names for node in graph.node for names in (node.input, node.output)):
                names[:] = [name + f"#{number}" * bool(name) for name in names]
        for name, dtype in fed.items():
            op_type = "Neg" if dtype == onnx.TensorProto.FLOAT else "Identity"
            before = name + f"#{number - 1}" * (number > 1)
            if name == joined[0]:
                before = joined[1] + f"#{number - 1}" * (number > 1)
            large.graph.node.add(op_type=op_type, input=[before], output=[f"{name}#{number}"])
        large.graph.input.extend(info for info in copy.input if info.name.rpartition("#")[0] in stored)
        copy.ClearField("input")
        if joined[1] and len(copy.output) == 1:
            large.graph.ClearField("output")
        large.graph.MergeFrom(copy)
    return large


def seconds(example: Path, nodes: int) -> float:
    text = example.read_text(encoding="utf-8")
    first = text.partition("\n")[0]
    flags = shlex.split(first.removeprefix("# flags:")) if first.startswith("# flags:") else []
    flags = [str(example.parent / flag) if flag.endswith(".toml") else flag for flag in flags]
    command = "fix" if example.is_relative_to(ROOT / "fixers") else "check"
    with tempfile.TemporaryDirectory() as scratch, contextlib.ExitStack() as stack:
        path = Path(scratch, "large.onnx")
        for data in example.parent.glob("*.bin"):
            shutil.copy(data, scratch)
        path.write_bytes(repeated(onnx.parser.parse_model(text), nodes).SerializeToString())
        stack.enter_context(mock.patch.object(sys, "argv", ["", command, str(path), "--no-cache", *flags]))
        stack.enter_context(mock.patch.object(_Fix, "_verify", return_value=[]))
        stack.enter_context(contextlib.redirect_stdout(io.StringIO()))
        errors = stack.enter_context(contextlib.redirect_stderr(io.StringIO()))
        gc.collect()
        started = time.process_time()
        try:
            cli.main()
        except SystemExit as leave:
            if leave.code == 2:
                raise Refused(errors.getvalue()) from None
            if leave.code not in (0, 1):  # a signal
                raise
        return time.process_time() - started


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--nodes", type=int, default=100_000)
    parser.add_argument("names", nargs="*")
    arguments = parser.parse_args()
    folders = sorted([*ROOT.glob("rules/*/"), *ROOT.glob("fixers/*/")])
    print(
        f"| example | {arguments.nodes // 10:,} nodes | {arguments.nodes:,} nodes | growth "
        "|\n|---|---|---|---|"
    )
    for folder in (folder for folder in folders if folder.name in (arguments.names or [folder.name])):
        for example in sorted([*folder.glob("fail_*.onnxtxt"), *folder.glob("*.before.onnxtxt")])[:1]:
            try:
                _, small, large = (seconds(example, n) for n in (1, arguments.nodes // 10, arguments.nodes))
            except Refused as refusal:
                print(
                    f"| {folder.name} | refused: {str(refusal).rpartition('.onnx: ')[2].strip()} | | |",
                    flush=True,
                )
                continue
            print(f"| {folder.name} | {small:.2f} s | {large:.2f} s | {large / small:.1f}x |", flush=True)


if __name__ == "__main__":
    main()
