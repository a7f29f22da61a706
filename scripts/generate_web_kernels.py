"""Regenerate the kernel tables of onnxruntime-web, which exports no list of its kernels.

    python scripts/generate_web_kernels.py [web_jsep] [web_webgpu] [web_reduced] [default]

It loads a node of each op, version and type in the real package, and reads the log. That needs npm and
Chromium, and takes a few minutes. `default` checks that the default import has the CPU kernels of the wheel.
"""

import itertools
import json
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import onnx.defs
from onnx import GraphProto, NodeProto, TensorProto, ValueInfoProto, helper

from onnxlint.facts import dtypes
from onnxlint.facts.schemas import Signature, find_signature
from onnxlint.ort.kernels import kernels_for
from onnxlint.ort.tables import rows_by_op
from onnxlint.ort.versions import OLDEST_OPSET, highest_opset
from onnxlint.providers.web import DEFAULT_IMPORT, JSEP, NATIVE, RELEASE, WASM, WEBGPU_IMPORT
from onnxlint.runtime.runtimes import Runtimes
from onnxlint.runtime.worker import Answer
from onnxlint.target import Target

DATA = Path(__file__).parents[1] / "onnxlint" / "ort" / "data"
NUMBERS = (
    "float",
    "float16",
    "double",
    "int64",
    "int32",
    "int16",
    "int8",
    "uint64",
    "uint32",
    "uint16",
    "uint8",
)
TYPES = (*NUMBERS, "bool", "int4", "uint4")
MOST_BINDINGS = 200
SOME_VALUE = {"INT": 1, "INTS": [1, 1], "FLOAT": 1.0, "FLOATS": [1.0], "STRING": "a", "STRINGS": ["a"]}
SPECIAL_VALUES = {"equation": "ij,jk->ik", "direction": "LEFT", "bits": 4, "block_size": 32, "K": 32}
# The last is about a node without a name, from the definition that replaces ours.
NO_KERNEL = re.compile(
    r"Could not find an implementation|No Op registered|not currently registered|in node \(\) is invalid"
)
Binding = dict[str, str]


class Op(NamedTuple):
    domain: str
    name: str
    signature: Signature

    @property
    def opset(self) -> int:
        return self.signature.since if self.domain else max(self.signature.since, OLDEST_OPSET)


def all_ops() -> Iterator[Op]:
    names = {(s.domain, s.name) for s in onnx.defs.get_all_schemas() if s.domain in ("", "ai.onnx.ml")}
    names |= {key for key in rows_by_op("contrib_schemas") if key[0] in ("", "com.microsoft")}
    for domain, name in sorted(names):
        opsets = range(1 if domain else OLDEST_OPSET, (highest_opset(RELEASE, domain) or 1) + 1)
        found = {s.since: s for opset in opsets if (s := find_signature(domain, name, opset, RELEASE))}
        yield from (Op(domain, name, signature) for signature in found.values())


def bindings(op: Op, types: tuple[str, ...]) -> list[Binding]:
    """All, or where those are many, the ones that differ from a plain one in two parameters at most."""
    formals = (*op.signature.inputs, *(op.signature.outputs if op.name == "Cast" else ()))
    parameters = dict.fromkeys(formal.type for formal in formals if formal.type in op.signature.constraints)
    choices = [[name for name in types if name in op.signature.constraints[p]] for p in parameters]
    found = list(itertools.product(*choices))
    if len(found) > MOST_BINDINGS:
        found = [each for each in found if sum(a != b for a, b in zip(each, found[0], strict=True)) <= 2]
    return [dict(zip(parameters, each, strict=True)) for each in found]


def node_of(op: Op, binding: Binding, name: str) -> tuple[NodeProto, list[ValueInfoProto]]:
    inputs = []
    # Inference wants a shape for its bias.
    formals = op.signature.inputs[:4] if op.name == "MatMulNBits" else op.signature.inputs
    for number, formal in enumerate(formals):
        dtype = binding.get(formal.type) or dtypes.short_name(formal.type)
        for copy in range(2 if op.name == "Einsum" else 1):
            inputs.append(
                helper.make_tensor_value_info(f"{name}.{number}.{copy}", dtypes.number_of(dtype), None)
            )
    attributes: dict[str, Any] = {}
    for key, attribute in op.signature.attributes.items():
        if attribute.kind == "GRAPH":
            constant = helper.make_node(
                "Constant", [], [f"{name}.{key}"], value=helper.make_tensor("", 1, [], [1])
            )
            result = helper.make_tensor_value_info(f"{name}.{key}", TensorProto.FLOAT, None)
            attributes[key] = GraphProto(name=key, node=[constant], output=[result])
        elif attribute.is_required:
            attributes[key] = SPECIAL_VALUES.get(key, SOME_VALUE.get(attribute.kind))
    if op.name == "Cast":
        attributes["to"] = dtypes.number_of(binding["T2"])
    count = max(sum(formal.option == "single" for formal in op.signature.outputs), 1)
    outputs = [f"{name}.out{number}" for number in range(count)]
    return helper.make_node(
        op.name, [info.name for info in inputs], outputs, name, domain=op.domain, **attributes
    ), inputs


def load(host: Any, op: Op, parts: list[tuple[NodeProto, list[ValueInfoProto]]]) -> Answer:
    nodes, inputs = [node for node, _ in parts], [info for _, own in parts for info in own]
    outputs = [ValueInfoProto(name=name) for node in nodes for name in node.output]
    opsets = [helper.make_opsetid(*each) for each in {"": 17, op.domain: op.opset}.items()]
    graph = GraphProto(name="g", node=nodes, input=inputs, output=outputs)
    model = helper.make_model(graph, opset_imports=opsets, ir_version=10).SerializeToString()
    return host.exchange(
        60, [], model=model, level="disable", config={}, disabled_optimizers=[], placement=True
    )


def on_gpu(host: Any, op: Op, candidates: list[Binding]) -> list[Binding]:
    """The provider names each node that it has no kernel for, before anything else can fail."""
    never = helper.make_node("RandomNormal", [], ["never.out"], "never", shape=[1])
    parts = [node_of(op, binding, f"n{number}") for number, binding in enumerate(candidates)]
    lacking = set(
        re.findall(r"kernel not found .* node name: (\w+)", load(host, op, [*parts, (never, [])]).log)
    )
    if "never" in lacking:
        return [binding for number, binding in enumerate(candidates) if f"n{number}" not in lacking]
    if len(candidates) == 1:
        return []
    if not any(on_its_own(host, op, candidates[at]) for at in (0, len(candidates) // 2)):
        print(f"no valid node of {op.name} {op.opset}", file=sys.stderr)
        return []
    half = len(candidates) // 2
    return on_gpu(host, op, candidates[:half]) + on_gpu(host, op, candidates[half:])


def on_its_own(host: Any, op: Op, binding: Binding) -> bool:
    """Whether the node is valid enough for the provider to be asked."""
    never = helper.make_node("RandomNormal", [], ["never.out"], "never", shape=[1])
    return "never" in load(host, op, [node_of(op, binding, "n"), (never, [])]).log


def is_lacking_on_cpu(host: Any, op: Op, binding: Binding) -> bool:
    answer = load(host, op, [node_of(op, binding, "n")])
    if NO_KERNEL.search(answer.detail):
        return True
    counts = re.findall(r"All nodes placed .* Number of nodes: (\d+)", answer.log)
    return bool(counts) and counts != ["1"] and op.name != "If"  # it was replaced by its definition


def cpu_rows(host: Any, op: Op) -> list[Binding]:
    """The wheel's kernels, without the types that the build lacks."""
    rows = []
    for kernel in kernels_for(op.domain, op.name, op.signature.since, RELEASE):
        tried = [
            b
            for b in bindings(op, (*NUMBERS, "bool", "string", "bfloat16"))
            if all(b[p] in kernel[p].split() for p in b if p in kernel)
        ]
        # One parameter at a time, since a build leaves a type out whatever the others are.
        single = [b for b in tried if sum(b[p] != tried[0][p] for p in b) <= 1]
        lacking = [b for b in single if is_lacking_on_cpu(host, op, b)]
        if single and len(lacking) == len(single):
            continue
        kept = dict(kernel)
        for parameter in kernel.keys() & set(single[0] if single else ()):
            working = {b[parameter] for b in single if b not in lacking}
            gone = {b[parameter] for b in lacking} - working
            kept[parameter] = " ".join(name for name in kernel[parameter].split() if name not in gone)
        rows.append(kept)
    return rows


def merged(found: list[Binding]) -> list[Binding]:
    """Into few rows, each of which allows every combination of its types."""
    rows = found
    for parameter in found[0] if found else ():
        groups: dict[tuple[tuple[str, str], ...], list[str]] = {}
        for row in rows:
            groups.setdefault(tuple(item for item in row.items() if item[0] != parameter), []).append(
                row[parameter]
            )
        rows = [
            dict(sorted([*others, (parameter, " ".join(sorted(names)))])) for others, names in groups.items()
        ]
    return rows


def write(table: str, rows: list[list[Any]]) -> None:
    lines = ",\n".join(json.dumps(row, separators=(",", ":")) for row in rows)
    (DATA / f"{table}_kernels.json").write_text(f"[\n{lines}\n]\n", encoding="utf-8", newline="\n")


def main() -> None:
    providers = {
        "web_jsep": JSEP,
        "web_webgpu": NATIVE,
        "web_reduced": WASM.builds[WEBGPU_IMPORT],
        "default": WASM.builds[DEFAULT_IMPORT],
    }
    for table in sys.argv[1:] or providers:
        provider, rows = providers[table], []
        with Runtimes() as runtimes:
            host = runtimes.host_of(Target(provider.key, RELEASE, build=provider.entry))
            for op in all_ops():
                since = op.signature.since
                if provider.is_cpu:
                    kernels = cpu_rows(host, op)
                else:
                    candidates = bindings(op, TYPES)
                    kernels = merged(on_gpu(host, op, candidates)) if candidates else []
                rows += [
                    [RELEASE.minor, RELEASE.minor, op.domain, op.name, since, since, each] for each in kernels
                ]
                if table == "default" and kernels != kernels_for(op.domain, op.name, since, RELEASE):
                    print(f"the default import differs from the wheel for {op.name} {since}")
        if table != "default":
            write(table, rows)


if __name__ == "__main__":
    main()
