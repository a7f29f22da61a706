"""Peak memory on a model with 6 GB of external weights, which is written to a temporary folder.

python benchmarks/large_weights.py
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
from measuring import measure
from onnx import TensorProto, helper

WIDTH, LAYERS = 8192, 23
# Writes down the peak of onnxlint's own process, without its workers.
OWN_PEAK = """
import atexit, pathlib, resource, sys
record = pathlib.Path(sys.argv.pop(1))
atexit.register(lambda: record.write_text(str(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)))
from onnxlint.cli import main
main()
"""


def write_model(path: Path) -> None:
    rng, weights = np.random.default_rng(0), []
    with path.with_name("weights.bin").open("wb") as file:
        for layer in range(LAYERS):
            tensor = TensorProto(name=f"w{layer}", data_type=TensorProto.FLOAT, dims=[WIDTH, WIDTH])
            tensor.data_location = TensorProto.EXTERNAL
            for key, value in (
                ("location", "weights.bin"),
                ("offset", file.tell()),
                ("length", 4 * WIDTH**2),
            ):
                tensor.external_data.add(key=key, value=str(value))
            weights.append(tensor)
            for _ in range(WIDTH // 64):
                (rng.standard_normal((64, WIDTH), np.float32) / WIDTH**0.5).tofile(file)
    nodes = [helper.make_node("MatMul", [f"x{n}", f"w{n}"], [f"x{n + 1}"]) for n in range(LAYERS)]
    ends = [
        [helper.make_tensor_value_info(f"x{n}", TensorProto.FLOAT, ["batch", WIDTH])] for n in (0, LAYERS)
    ]
    graph = helper.make_graph(nodes, "large", *ends, weights)
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
    path.write_bytes(model.SerializeToString())


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        path, record = Path(scratch, "large.onnx"), Path(scratch, "peak")
        write_model(path)
        print("| job | time, largest process | onnxlint's own process |\n|---|---|---|")
        for job in ("check", "check --ep coreml", "fix --dim batch=1"):
            cost = measure([sys.executable, "-c", OWN_PEAK, record, *job.split(), path, "--no-cache"])
            own = int(record.read_text()) / (1e6 if sys.platform == "darwin" else 1e6 / 1024)
            print(f"| `{job}` | {cost} | {own:.0f} MB |", flush=True)


if __name__ == "__main__":
    main()
