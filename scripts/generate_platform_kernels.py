"""Regenerate the table of the CPU kernels that only some platforms have, from each platform's own wheels.

    python -m pip install lief
    python scripts/generate_platform_kernels.py

Wheels for Linux and x86 Windows are run (see emulators.py) and list their kernels. Those for macOS and for
Windows on Arm cannot be run here, so their libraries are searched for each kernel that the others list.
"""

import json
import re
import struct
import subprocess
import sys
import tempfile
from collections import defaultdict
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import lief
from emulators import emulated, install
from generate_operator_tables import compact, write

from onnxlint.ort.wheels import has_wheel
from onnxlint.platforms import PLATFORMS, is_arm
from onnxlint.releases import KNOWN, Release

_LIST_KERNELS = """
import json, sys
sys.path.insert(0, sys.argv[1])
from onnxruntime.capi._pybind_state import get_all_opkernel_def
kernels = [k for k in get_all_opkernel_def() if k.provider == "CPUExecutionProvider"]
print(json.dumps([[k.domain, k.op_name, *k.version_range, k.type_constraints] for k in kernels]))
"""
_DOMAIN_SYMBOLS = {
    "": "kOnnxDomain",
    "ai.onnx.ml": "kMLDomain",
    "com.microsoft": "kMSDomain",
    "com.microsoft.nchwc": "kMSNchwcDomain",
    "com.ms.internal.nhwc": "kMSInternalNHWCDomain",
}
_RETURN_1_ON_ARM = bytes.fromhex("20008052c0035fd6")
_ADDRESS_BITS = 2**36 - 1  # the loader keeps its own notes in the others


class Kernel(NamedTuple):
    domain: str
    op: str
    since: int
    until: int
    types: str
    """As JSON."""

    @property
    def is_half(self) -> bool:
        return json.loads(self.types).get("T") == "float16"


def listed(platform: str, wheel: Path) -> set[Kernel]:
    install(platform, wheel, "numpy<2")
    python = sys.executable if platform == "linux-x86_64" else emulated(platform).python
    # Wine's Python starts only if its streams are pipes or a terminal.
    done = subprocess.run([python, "-c", _LIST_KERNELS, wheel], input=b"", capture_output=True, check=True)
    kernels = set()
    for domain, op, since, until, types in json.loads(done.stdout):
        kernels.add(Kernel(domain, op, since, min(until, 999), json.dumps(compact(types))))
    return kernels


def found_on_macos(platform: str, library: Path, candidates: set[Kernel], common: set[Kernel]) -> set[Kernel]:
    """The library has symbols. A kernel is registered if a `function_table` points to its function."""
    processor = lief.MachO.Header.CPU_TYPE.ARM64 if is_arm(platform) else lief.MachO.Header.CPU_TYPE.X86_64
    binary = lief.MachO.parse(str(library), config=lief.MachO.ParserConfig.quick).take(processor)
    addresses = {symbol.name: symbol.value for symbol in binary.symbols}
    ends = dict(pairwise(sorted(set(addresses.values()))))
    pointers = set()
    for name, start in addresses.items():
        if name.startswith("__ZZ") and name.endswith("function_table"):
            table = bytes(binary.get_content_from_virtual_address(start, (ends[start] - start) // 8 * 8))
            pointers.update(pointer & _ADDRESS_BITS for (pointer,) in struct.iter_unpack("<Q", table))
    registered = "\n".join(name for name, address in addresses.items() if address in pointers)
    # The NCHWc table is there on Arm too, and is used only where the blocks have more than one channel.
    code = binary.get_content_from_virtual_address(addresses["__Z21MlasNchwcGetBlockSizev"], 8)
    uses_nchwc = bytes(code) != _RETURN_1_ON_ARM

    def is_registered(kernel: Kernel, type_suffix: str) -> bool:
        stem = f"kCpuExecutionProvider_{kernel.op}_{_DOMAIN_SYMBOLS[kernel.domain]}_ver{kernel.since}"
        return re.search(rf"{stem}(_\d+)?{type_suffix}", registered) is not None

    if missing := [kernel for kernel in common if not is_registered(kernel, "[_E]")]:
        sys.exit(f"{library} lacks kernels that the other platforms have: {missing}")
    found = set()
    for kernel in candidates:
        if kernel.domain == "com.microsoft.nchwc" and not uses_nchwc:
            continue
        if is_registered(kernel, "_MLFloat16E" if kernel.is_half else "_floatE"):
            found.add(kernel)
    return found


def found_on_windows(library: Path, candidates: set[Kernel]) -> set[Kernel]:
    """The library has no symbols, but it keeps the name of each class that computes a kernel."""
    content = library.read_bytes()
    return {kernel for kernel in candidates if _class_of(kernel).encode() in content}


def _class_of(kernel: Kernel) -> str:
    if kernel.domain == "com.microsoft.nchwc":
        return "NchwcConv@contrib"
    if not kernel.is_half:
        return "ArmKleidiAI"  # the library that the float NhwcFusedConv is built with
    if kernel.op.endswith("Conv"):
        return "FusedConvFp16@"
    if kernel.op.endswith("Pool"):
        return "PoolFp16@"
    return f"?${kernel.op}@UMLFloat16@"


def differing(release: Release, scratch: Path) -> dict[str, set[Kernel]]:
    """For each platform that has a wheel, its kernels that the wheels which run here do not all have."""
    wheels = {platform: scratch / platform for platform in PLATFORMS if has_wheel(release, platform)}
    for platform, folder in wheels.items():
        install(platform, folder, "--no-deps", f"onnxruntime=={release}")
    ran = {name: listed(name, wheels[name]) for name in ("linux-x86_64", "linux-arm64", "windows-x86_64")}
    common = set.intersection(*ran.values())
    candidates = set.union(*ran.values()) - common
    found = {platform: kernels - common for platform, kernels in ran.items()}
    for platform in wheels.keys() - ran.keys():
        [library] = wheels[platform].glob("onnxruntime/capi/onnxruntime_pybind11_state*")
        if platform.startswith("macos"):
            found[platform] = found_on_macos(platform, library, candidates, common)
        else:
            found[platform] = found_on_windows(library, candidates)
    return found


def main() -> None:
    rows = defaultdict(set)
    for release in KNOWN:
        with tempfile.TemporaryDirectory() as scratch:
            # The binding that lists kernels came with 1.16.
            found = differing(max(release, KNOWN[1]), Path(scratch))
        for kernel in set.union(*found.values()):
            platforms = sorted(platform for platform, kernels in found.items() if kernel in kernels)
            row = [*kernel[:4], json.loads(kernel.types), platforms]
            rows[json.dumps(row, separators=(",", ":"))].add(release.minor)
        print(release, {platform: len(kernels) for platform, kernels in sorted(found.items())}, flush=True)
    write("platform_kernels.json", rows)


if __name__ == "__main__":
    main()
