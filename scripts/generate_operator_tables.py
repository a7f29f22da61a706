"""Regenerate onnxlint/facts/data/ from the wheel of every known ONNX Runtime release.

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

from onnxlint.releases import KNOWN
from onnxlint.runtime.runtimes import Runtimes
from onnxlint.target import Target

DATA = Path(__file__).parent.parent / "onnxlint" / "facts" / "data"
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


def main() -> None:
    kernels: dict[str, set[int]] = defaultdict(set)
    schemas: dict[str, set[int]] = defaultdict(set)
    documented = documents(Path(sys.argv[1]))
    with Runtimes(notify=print) as runtimes:
        for release in KNOWN:
            if release.minor < 16:  # the bindings that list them came with 1.16
                [tables] = runtimes.ask(Target("cpu", KNOWN[1]), "operators").results
                tables["kernels"] = kernels_in(documented[release.minor])
            else:
                [tables] = runtimes.ask(Target("cpu", release), "operators").results
            for provider, domain, op, since, until, types in tables["kernels"]:
                if provider == "CPUExecutionProvider":
                    row = [domain, op, since, min(until, 999), compact(types)]
                    kernels[json.dumps(row, separators=(",", ":"))].add(release.minor)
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
    DATA.mkdir(exist_ok=True)
    write("cpu_kernels.json", kernels)
    write("contrib_schemas.json", schemas)


if __name__ == "__main__":
    main()
