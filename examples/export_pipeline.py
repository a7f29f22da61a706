"""The last step of an export: repair the model for the target, and stop the pipeline if that fails.

python examples/export_pipeline.py detector.onnx
"""

import sys
from pathlib import Path

import onnx
import onnx.parser

import onnxlint


def export() -> onnx.ModelProto:
    """Stands for torch.onnx.export, tf2onnx or whatever makes your model."""
    return onnx.parser.parse_model(Path(__file__).with_name("detector.onnxtxt").read_text(encoding="utf-8"))


def main(output: str) -> None:
    report = onnxlint.fix(export(), output, ep="coreml", ort="1.18", dims={"batch": 1})
    for change in report.changes:
        print(f"changed: {change.summary}")
    for trial in report.trials:
        print(f"{trial.status}: {trial.target}: {trial.detail}")
    for finding in report.remaining.findings:
        print(f"{finding.severity} {finding.code}: {finding.message}")
    if not report.ok:
        sys.exit(f"not shipped: {report.failure}")


if __name__ == "__main__":
    main(sys.argv[1] if len(sys.argv) > 1 else "detector.onnx")
