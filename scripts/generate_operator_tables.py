"""Regenerate onnxlint/ort/data/ from the wheel of every known ONNX Runtime release.

Each row starts with the first and last minor release that has it. Run this after adding a release
to onnxlint/releases.py. It takes a git clone of ONNX Runtime, for the kernels that no wheel lists:

    python scripts/generate_operator_tables.py CLONE
"""

import json
import sys
from collections import defaultdict
from pathlib import Path

import onnx.defs
from kernel_docs import documents, kernels_in
from mock_cuda import interpreter

from onnxlint.releases import KNOWN
from onnxlint.runtime.runtimes import Runtimes
from onnxlint.target import Target

DATA = Path(__file__).parent.parent / "onnxlint" / "ort" / "data"
FIRST_CUDA_WHEEL = 29  # the first that the mock serves; earlier kernels come from the docs
STANDARD = {(s.domain, s.name, s.since_version) for s in onnx.defs.get_all_schemas_with_history()}


def compact(types: dict[str, list[str]]) -> dict[str, str]:
    def short(name: str) -> str:
        return name[len("tensor(") : -1] if name.startswith("tensor(") else name

    return {parameter: " ".join(sorted(map(short, names))) for parameter, names in sorted(types.items())}


def write(name: str, minors_by_row: dict[str, set[int]]) -> None:
    lines = []
    for row, minors in sorted(minors_by_row.items()):
        for first in sorted(minor for minor in minors if minor - 1 not in minors):
            last = first
            while last + 1 in minors:
                last += 1
            lines.append(f"[{first},{last},{row[1:]}")
    (DATA / name).write_text("[\n" + ",\n".join(lines) + "\n]\n", encoding="utf-8", newline="\n")


def listed(runtimes: Runtimes, target: Target) -> dict:
    [tables] = runtimes.ask(target, "operators").results
    return tables


def main() -> None:
    kernels: dict[str, dict[str, set[int]]] = {ep: defaultdict(set) for ep in ("cpu", "cuda", "dml")}
    schemas: dict[str, set[int]] = defaultdict(set)
    documented = documents(Path(sys.argv[1]))
    with Runtimes(notify=print) as runtimes:
        for release in KNOWN:
            # The bindings that list kernels and schemas came with 1.16.
            tables = listed(runtimes, Target("cpu", max(release, KNOWN[1])))
            sources = dict.fromkeys(kernels, tuple(kernels_in(documented.get(release.minor, ""))))
            if release >= KNOWN[1]:
                sources["cpu"] = tables["kernels"]
            else:  # the docs leave out the kernels that have no type parameters
                sources["cpu"] += tuple(row for row in tables["kernels"] if not row[-1])
            if release.minor >= FIRST_CUDA_WHEEL:
                sources["cuda"] = listed(runtimes, Target("cpu", release, python=interpreter(release)))[
                    "kernels"
                ]
            for ep, rows in sources.items():
                for provider, domain, op, since, until, types in rows:
                    if provider == Target(ep, release).provider_name and "internal" not in domain:
                        row = [domain, op, since, min(until, 999), compact(types)]
                        kernels[ep][json.dumps(row, separators=(",", ":"))].add(release.minor)
            for schema in tables["schemas"]:
                key = (schema["domain"], schema["op"], schema["since"])
                if key not in STANDARD and not schema["domain"].startswith("com.ms.internal"):
                    row = [
                        *key,
                        schema["inputs"],
                        schema["outputs"],
                        compact(schema["types"]),
                        schema["attributes"],
                    ]
                    schemas[json.dumps(row, separators=(",", ":"))].add(release.minor)
    for ep, rows in kernels.items():
        write(f"{ep}_kernels.json", rows)
    write("contrib_schemas.json", schemas)


if __name__ == "__main__":
    main()
