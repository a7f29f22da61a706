"""`fix --precision float16` beside three other converters, on five published models with real inputs.

    python benchmarks/precision.py [MODEL or CONVERTER ...]

The first run installs PyTorch and the converters into environments of their own, and needs espeak-ng.
A converter may use three samples. The error is that on two others, in CUDA's true float16.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

from published import CACHE, EXPORTERS, python_with

import onnxlint
from onnxlint.facts import Facts
from onnxlint.facts.half import half_share
from onnxlint.model.read import read_model
from onnxlint.reporters.comparison import share

MODELS = ("MiniLM", "ResNet-50", "Whisper-tiny", "Piper", "flan-t5-small")
PATIENCE = 150
"""Seconds for one conversion."""
OTHERS = ("onnxconverter-common", "onnxruntime", "sympy", "packaging")
MODELOPT = (
    "nvidia-modelopt",
    "onnxruntime",
    "onnx-graphsurgeon",
    "polygraphy",
    "onnxscript",
    "onnxslim",
    "lief",
    "cppimport",
)
CONVERT = """
import sys, onnx
from {module} import convert_float_to_float16
onnx.save(convert_float_to_float16(onnx.load(sys.argv[1]), keep_io_types=True), sys.argv[2])
"""
AUTOCAST = """
import sys, onnx
from modelopt.onnx.autocast import convert_to_mixed_precision
half = convert_to_mixed_precision(sys.argv[1], keep_io_types=True, calibration_data=sys.argv[3])
onnx.save(half, sys.argv[2])
"""


def prepared(name):
    folder = CACHE / "precision" / name
    if not any((folder / "unseen").glob("*.npz")):
        python = python_with("exporters", *EXPORTERS, "scikit-image", "pillow")
        subprocess.run(
            [python, Path(__file__).with_name("export_for_precision.py"), folder],
            check=True,
            stdout=sys.stderr,
        )
    return folder


def command(converter, folder, output):
    model, given = folder / "model.onnx", folder / "given"
    if converter == "onnxlint":
        flags = ["--precision", "float16", "--ep", "cuda", "--inputs", given, "--isolated"]
        return [sys.executable, "-m", "onnxlint", "fix", model, "-o", output, *flags]
    if converter == "AutoCast":
        return [python_with("modelopt", *MODELOPT), "-c", AUTOCAST, model, output, given / "0.npz"]
    module = (
        "onnxruntime.transformers.float16" if converter == "onnxruntime" else "onnxconverter_common.float16"
    )
    return [python_with("converters", *OTHERS), "-c", CONVERT.format(module=module), model, output]


def judged(folder, output):
    options = {"inputs": folder / "unseen", "config": False, "locate": False}
    if onnxlint.compare(folder / "model.onnx", output, **options).failure:
        return ["does not run", "", ""]
    report = onnxlint.compare(folder / "model.onnx", output, ep="cuda", **options)
    worst = max(report.outputs, key=lambda each: each.error)
    error = share(worst.error)
    if worst.mismatch:
        error = "another shape" if "shape" in worst.mismatch else "NaN"
    return ["right" if report.ok else "wrong", error, f"{half_share(Facts(read_model(output))):.1%}"]


def main():
    converters = ("onnxlint", "onnxconverter-common", "onnxruntime", "AutoCast")
    print("| model | converter | result | off by | compute in float16 | time |\n|---|---|---|---|---|---|")
    for name in [name for name in MODELS if name in sys.argv] or MODELS:
        folder = prepared(name)
        for converter in [each for each in converters if each in sys.argv] or converters:
            with tempfile.TemporaryDirectory() as scratch:
                output = Path(scratch, "half.onnx")
                arguments, started = command(converter, folder, output), time.perf_counter()
                try:
                    done = subprocess.run(
                        arguments, stdout=sys.stderr, cwd=scratch, check=False, timeout=PATIENCE
                    )
                except subprocess.TimeoutExpired:
                    print(f"| {name} | {converter} | does not finish |  |  | over {PATIENCE} s |", flush=True)
                    continue
                seconds = time.perf_counter() - started
                cells = ["the converter fails", "", ""] if done.returncode else judged(folder, output)
            print(f"| {name} | {converter} | {' | '.join(cells)} | {seconds:.0f} s |", flush=True)


if __name__ == "__main__":
    main()
