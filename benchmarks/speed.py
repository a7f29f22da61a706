"""Time and peak memory against other tools, each as a whole process with its bytecode compiled.

    python benchmarks/speed.py [RUNS]

The peers run in two environments, both with our onnx and ONNX Runtime: as an installer resolves them,
and with our ml-dtypes, whose newest release is slow to import.
"""

import compileall
import os
import statistics
import subprocess
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path

from measuring import Cost, measure
from published import CACHE, MODELS, path_of

import onnxlint

PEERS = ("onnx-doctor==0.2.0", "onnxslim==0.1.98")
ONE_SESSION = "import sys, onnxruntime; onnxruntime.InferenceSession(sys.argv[1])"


def peer_programs(name: str, *same_as_ours: str) -> Path:
    environment, uv = CACHE / name, [sys.executable, "-m", "uv", "--quiet"]
    shared = [f"{each}=={version(each)}" for each in ("onnx", "onnxruntime", *same_as_ours)]
    subprocess.run([*uv, "venv", "--allow-existing", "--python", sys.executable, environment], check=True)
    subprocess.run(
        [*uv, "pip", "install", "--compile-bytecode", "--python", environment, *PEERS, *shared], check=True
    )
    return environment / "bin"


def median(costs: list[Cost]) -> Cost:
    return Cost(*map(statistics.median, zip(*costs, strict=True)))


def jobs(out: Path) -> dict[str, tuple[list[object], list[object]]]:
    """Our arguments, and the peer's program and arguments."""
    minilm, kokoro, plain = path_of("minilm_fp32"), path_of("kokoro_fp32"), ["--no-cache", "--isolated"]
    shapes = {name: ",".join(map(str, shape)) for name, shape in MODELS["minilm_fp32"]["shapes"].items()}
    static = ["check", "--static", *plain]
    return {
        "`check --static`, minilm_fp32": ([*static, minilm], ["onnx-doctor", "check", "--ort", minilm]),
        "`check --static`, kokoro_fp32": ([*static, kokoro], ["onnx-doctor", "check", "--ort", kokoro]),
        "`partitions --ep coreml`, minilm_fp32": (
            ["partitions", minilm, "--ep", "coreml", *plain],
            ["python", "-m", "onnxruntime.tools.check_onnx_model_mobile_usability", minilm],
        ),
        "`fix`, pinned and verified, minilm_fp32": (
            ["fix", minilm, "-o", out, *(f"--shape={n}={s}" for n, s in shapes.items()), *plain],
            ["onnxslim", minilm, out, "--input-shapes", *(f"{n}:{s}" for n, s in shapes.items())],
        ),
        "`check`, cached, kokoro_fp32": (["check", kokoro], []),
        "`--help`": (["--help"], []),
    }


def backed_check(program: Path, runs: int) -> None:
    """Plain `check` against its two parts: the rules alone, and a script that only creates a session."""
    print("| model | `check` | `check --static` | one session | to their sum |\n|---|---|---|---|---|")
    for name in ("minilm_fp32", "kokoro_fp32"):
        check = [program, "check", path_of(name), "--no-cache", "--isolated"]
        commands = [check, [*check, "--static"], [sys.executable, "-c", ONE_SESSION, path_of(name)]]
        rounds = [[measure(command) for command in commands] for _ in range(runs + 1)]
        plain, static, session = (median(list(side[1:])) for side in zip(*rounds, strict=True))
        ratio = plain.seconds / (static.seconds + session.seconds)
        print(f"| {name} | {plain} | {static} | {session} | {ratio:.2f}x |", flush=True)


def main() -> None:
    runs = int(sys.argv[1]) if sys.argv[1:] else 7
    compileall.compile_dir(Path(onnxlint.__file__).parent, quiet=1)
    program = Path(sys.executable).with_name("onnxlint")
    folders = [peer_programs("peers-as-installed"), peer_programs("peers-alike", "ml-dtypes")]
    print("| job | onnxlint | peer, as installed | peer, with our ml-dtypes |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["ONNXLINT_CACHE_DIR"] = scratch
        for job, (arguments, peer) in jobs(Path(scratch, "out.onnx")).items():
            others = [[folder / str(peer[0]), *peer[1:]] for folder in folders if peer]
            rounds = [[measure([program, *arguments]), *map(measure, others)] for _ in range(runs + 1)]
            ours, *theirs = (median(list(side[1:])) for side in zip(*rounds, strict=True))  # one warms up
            cells = [
                f"{c} ({ours.seconds / c.seconds:.2f}x, {ours.megabytes / c.megabytes:.2f}x)" for c in theirs
            ]
            print(f"| {job} | {ours} | {' | '.join(cells or ['', ''])} |", flush=True)
        print()
        backed_check(program, runs)


if __name__ == "__main__":
    main()
