"""Print what `fix` makes of the published models for CoreML on ONNX Runtime 1.29, against pinning alone.

python benchmarks/coreml_partitions.py [MODEL...]
"""

import sys
import tempfile
from pathlib import Path

from published import MODELS, path_of

import onnxlint

UNSAFE = ("ppocr_v6_det", "minilm_fp32", "minilm_int8", "ddddocr_crnn_int8")


def cell(name: str, model_format: str, scratch: Path) -> str:
    target = {"ep": "coreml", "ort": "1.29", "ep_options": {"ModelFormat": model_format}, "config": False}
    shapes = MODELS[name]["shapes"]
    pinned = onnxlint.partitions(path_of(name), shapes=shapes, **target).placement
    report = onnxlint.fix(
        path_of(name), scratch / "fixed.onnx", shapes=shapes, unsafe_fixes=name in UNSAFE, **target
    )
    if not report.ok:
        return f"failed: {report.failure} {[trial.detail for trial in report.trials[-1:]]}"
    fixed = onnxlint.partitions(report.output, **target).placement
    worse = ", worse" if pinned.is_better_than(fixed) else ""
    return (
        f"{pinned.partitions} ({pinned.compute_share:.0%}) to {fixed.partitions} "
        f"({fixed.compute_share:.0%}){worse}"
    )


def main() -> None:
    print("| model | NeuralNetwork | MLProgram |\n|---|---|---|")
    for name in sys.argv[1:] or MODELS:
        with tempfile.TemporaryDirectory() as scratch:
            cells = [
                cell(name, model_format, Path(scratch)) for model_format in ("NeuralNetwork", "MLProgram")
            ]
        label = f"{name} (`--unsafe-fixes`)" if name in UNSAFE else name
        print(f"| {label} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
