"""One decoding step of four published models on CoreML: the plan, the cost of `fix`, and the tokens.

    python benchmarks/decoders.py [NAME ...]

The first run installs PyTorch into an environment of its own, and exports the models. Whisper's audio is
spoken by espeak-ng, which must be installed.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
sys.path.insert(0, str(Path(__file__).parents[1] / "examples"))

import numpy as np
import onnx
import onnxruntime
from fixed_size_cache import CACHE_LENGTH, generate
from measuring import measure
from published import CACHE, EXPORTERS, python_with

MODELS = (
    "HuggingFaceTB/SmolLM2-135M-Instruct",
    "distilbert/distilgpt2",
    "openai/whisper-tiny",
    "google/flan-t5-small",
)
TARGET = ("--ep", "coreml", "--ep-option", "ModelFormat=MLProgram", "--ort", "1.29", "--isolated")
SIZES = {"batch_size": 1, "sequence_length": 1, "past_sequence_length": CACHE_LENGTH}
PROGRAM = Path(sys.executable).with_name("onnxlint")


def exported(name):
    folder = CACHE / "decoders" / name.split("/")[1]
    if not (folder / "tokenizer.json").exists():
        folder.mkdir(parents=True, exist_ok=True)
        script = Path(__file__).with_name("export_decoders.py")
        subprocess.run(
            [python_with("exporters", *EXPORTERS), script, name, folder], check=True, stdout=sys.stderr
        )
    return folder


def pins(model):
    inputs = onnx.load(model, load_external_data=False).graph.input
    names = {dim.dim_param for info in inputs for dim in info.type.tensor_type.shape.dim}
    return [f"--dim={name}={size}" for name, size in SIZES.items() if name in names]


def plan(model, *flags):
    command = [PROGRAM, "partitions", model, *TARGET, *flags, "--format", "json"]
    placement = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)["files"][0][
        "placement"
    ]
    return f"{placement['partitions']} ({placement['compute_share']:.1%})"


def tokens(model, folder, padding):
    session, start = onnxruntime.InferenceSession(model), np.load(folder / "start.npz")
    others = {each.name: start[each.name] for each in session.get_inputs() if each.name in start}
    return generate(session, start["prompt"].tolist(), 20, padding, others)


def row(name, fixed):
    folder = exported(name)
    model = folder / "model.onnx"
    cost = measure([PROGRAM, "fix", model, "-o", fixed, "--unsafe-fixes", *TARGET, *pins(model)])
    wanted, got = tokens(model, folder, 0), tokens(fixed, folder, CACHE_LENGTH)
    same = sum(one == other for one, other in zip(wanted, got, strict=True))
    return (
        f"| {folder.name} | {plan(model, *pins(model))} | {plan(fixed)} | {cost} | {same} of {len(wanted)} |"
    )


def main():
    print("| model | pinned | after `fix` | `fix` takes | same tokens |\n|---|---|---|---|---|")
    for name in MODELS:
        if not sys.argv[1:] or any(part in name for part in sys.argv[1:]):
            with tempfile.TemporaryDirectory() as scratch:
                print(row(name, Path(scratch, "step.onnx")), flush=True)


if __name__ == "__main__":
    main()
