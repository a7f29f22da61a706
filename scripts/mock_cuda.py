"""An environment in which the real CUDA provider lists its kernels and places nodes, with no GPU.

    python scripts/mock_cuda.py RELEASE

prints an interpreter for `--python`. Its CUDA libraries are empty functions, so nothing is computed:
never believe a run. It needs Linux, gcc and binutils, and a release that is built for CUDA 13.
"""

import os
import re
import shlex
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

from onnxlint import releases
from onnxlint.runtime.provision import provision

_ALLOCATE = "(void **out, size_t size) { *out = aligned_alloc(256, (size + 511) / 256 * 256); return 0; }"
_BODIES = {
    **dict.fromkeys(("cudaMalloc", "cudaMallocHost", "cudaHostAlloc"), _ALLOCATE),
    "cudnnCreate": "(void **out) { *out = malloc(8); return 0; }",
    "cudnnDropoutGetStatesSize": "(void *handle, size_t *out) { *out = 256; return 0; }",
    "cudnnGetTensorNdDescriptor": "(void *of, int rank, int *type, int *found, int *dims, int *strides) "
    "{ while (rank--) dims[rank] = strides[rank] = 1; return 0; }",
    "cudaGetDeviceCount": "(int *out) { *out = 1; return 0; }",
    "cudaGetDevice": "(int *out) { *out = 0; return 0; }",
    "cudaMemGetInfo": "(size_t *left, size_t *all) { *left = *all = 1UL << 34; return 0; }",
    # The warp size, the threads in a block and the major version, where CUDA 13 has them.
    "cudaGetDeviceProperties": "(int *out) { memset(out, 0, 1008); out[77] = 32; out[80] = 1024; "
    "out[90] = 8; return 0; }",
}


def interpreter(release: releases.Release) -> Path:
    python = provision(
        release,
        offline=False,
        notify=lambda text: print(text, file=sys.stderr),
        build="gpu",
        packages=[f"onnxruntime-gpu=={release}"],
    )
    folder = python.parent.parent / "mock"
    launcher = folder / "python"
    if not launcher.exists():
        folder.mkdir(exist_ok=True)
        _build(next(python.parent.parent.glob("lib/*/site-packages/onnxruntime/capi")), folder)
        staged = folder / f"python-{os.getpid()}"
        staged.write_text(
            f'#!/bin/sh\nLD_LIBRARY_PATH={shlex.quote(str(folder))} exec {shlex.quote(str(python))} "$@"\n'
        )
        staged.chmod(0o755)
        staged.replace(launcher)
    return launcher


def _build(capi: Path, folder: Path) -> None:
    symbols: dict[str, set[str]] = defaultdict(set)
    # Listing kernels loads the TensorRT provider too.
    for library in (capi / f"libonnxruntime_providers_{name}.so" for name in ("cuda", "tensorrt")):
        for needed in re.findall(
            r"\[(lib(?:cu|nv)[^\]]+)\]", subprocess.check_output(["readelf", "-d", library], text=True)
        ):
            symbols[needed] |= set()
        undefined = subprocess.check_output(["nm", "-D", "--undefined-only", library], text=True)
        for name, version in re.findall(
            r" U (_*cu\w+|\w+_INTERNAL|get\w+|initLibNv\w+)(?:@(\S+))?", undefined
        ):
            if not version.startswith("GLIBC"):
                symbols[version or ("libcuda.so.1" if name.startswith("cu") else "libnvinfer.so.10")].add(
                    name
                )
        # cuDNN and cuFFT are looked up by name at run time.
        for prefix, soname in ((b"cudnn", "libcudnn.so.9"), (b"cufft", "libcufft.so.12")):
            symbols[soname] |= {
                name.decode() for name in re.findall(rb"\0(%b[A-Z]\w+)(?=\0)" % prefix, library.read_bytes())
            }
    for soname, names in symbols.items():
        functions = "".join(f"long {name}{_BODIES.get(name, '() { return 0; }')}\n" for name in names)
        command = [
            "gcc",
            "-xc",
            "-",
            "-shared",
            "-fPIC",
            f"-Wl,-soname,{soname},--default-symver",
            "-o",
            str(folder / soname),
        ]
        subprocess.run(
            command, input=f"#include <stdlib.h>\n#include <string.h>\n{functions}", text=True, check=True
        )


if __name__ == "__main__":
    print(interpreter(releases.select(sys.argv[1], None)[0]))
