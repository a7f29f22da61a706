"""The time and memory of `fix` for CoreML on a decoder of 20,000 nodes, verification included.

python benchmarks/deep_decoder.py
"""

import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

import onnx
from decoder_cases import decoder
from measuring import measure

LAYERS = 357
SIZES = ("batch_size=1", "sequence_length=1", "past_sequence_length=31", "total_length=32")

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        model, path = decoder(LAYERS), Path(scratch, "deep.onnx")
        onnx.save(model, path)
        flags = ["--ep", "coreml", "--ep-option", "ModelFormat=MLProgram", "--unsafe-fixes", "--isolated"]
        flags += [f"--dim={size}" for size in SIZES]
        cost = measure(
            [sys.executable, "-m", "onnxlint", "fix", path, "-o", Path(scratch, "out.onnx"), *flags]
        )
    print(f"{len(model.graph.node):,} nodes: {cost}")
