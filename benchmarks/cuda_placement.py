"""Hold the predicted CUDA placement against the real provider's, on the published models.

    python benchmarks/cuda_placement.py [RELEASE]

The real provider runs against empty CUDA libraries; see scripts/mock_cuda.py.
"""

import subprocess
import sys
from collections import Counter
from pathlib import Path

from published import MODELS, path_of

import onnxlint


def main() -> None:
    release = sys.argv[1] if sys.argv[1:] else "1.32"
    script = Path(__file__).parent.parent / "scripts" / "mock_cuda.py"
    python = subprocess.check_output([sys.executable, script, release], text=True).strip()
    agreed = total = 0
    print("| model | nodes | on the CPU | predicted otherwise |\n|---|---|---|---|")
    for name in MODELS:
        predicted, real = (
            onnxlint.partitions(path_of(name), ep="cuda", config=False, **on)
            for on in ({"ort": release}, {"python": python})
        )
        if (predicted.evidence, real.evidence, real.outcome) != ("predicted", "observed", "ok"):
            sys.exit(f"{name}: no prediction and observation to compare: {real.failure}")
        sides = [
            Counter((n.op_type, n.name, n.partition is None) for n in (*r.nodes, *r.subgraph_nodes))
            for r in (predicted, real)
        ]
        wrong = Counter(op_type for op_type, _, _ in (sides[1] - sides[0]).elements())
        agreed, total = agreed + sides[1].total() - wrong.total(), total + sides[1].total()
        on_cpu = sum(is_on_cpu for _, _, is_on_cpu in sides[1].elements())
        print(
            f"| {name} | {sides[1].total()} | {on_cpu} | "
            f"{', '.join(f'{n} {op}' for op, n in wrong.items()) or 0} |",
            flush=True,
        )
    print(f"\n{agreed} of {total} nodes agree: {agreed / total:.2%}")


if __name__ == "__main__":
    main()
