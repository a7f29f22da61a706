"""`doctor`: whether the target's environment is sound. Each question goes to a process of its own."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import onnx.parser

from onnxlint import releases
from onnxlint.engine.job import Job
from onnxlint.known_providers import all_providers
from onnxlint.reports import DoctorReport, Examination
from onnxlint.runtime.error_text import tidy
from onnxlint.runtime.runtimes import Runtimes
from onnxlint.runtime.setup import CPU_NAME
from onnxlint.runtime.worker import Answer
from onnxlint.target import Target
from onnxlint.text import listing, quote

# The optimizer merges equal constants by a key that it formats with a C++ stream. Where streams are
# broken the keys collide, and these two become one (onnxruntime#19151).
_SELF_TEST = """<ir_version: 7, opset_import: ["" : 13]>
test (float[2] x, int64[2] n) => (float[2] y, int64[2] m) <float limit = {1.5}, int64 step = {3}>
{ y = Min(x, limit) m = Add(n, step) }"""
_EXPECTED = [[1.0, 1.5], [4, 5]]
_PRELOAD = 'ctypes.CDLL("libstdc++.so.6", mode=ctypes.RTLD_GLOBAL)'


def examine(job: Job, imports: Sequence[str] = ()) -> list[DoctorReport]:
    """One report for each environment."""
    reports = []
    targets = job.resolver.settings(None).targets
    for place in dict.fromkeys(replace(target.on_cpu(), session=targets[0].session) for target in targets):
        wanted = [t for t in targets if (t.release, t.python) == (place.release, place.python)]
        doctor = _Doctor(job.runtimes, place, wanted, imports)
        reports.append(DoctorReport(str(job.runtimes.python_of(place)), tuple(doctor.examinations())))
    return reports


class _Doctor:
    def __init__(
        self, runtimes: Runtimes, place: Target, wanted: Sequence[Target], imports: Sequence[str]
    ) -> None:
        self._runtimes, self._place, self._wanted, self._imports = runtimes, place, wanted, list(imports)
        self._model = onnx.parser.parse_model(_SELF_TEST).SerializeToString()

    def examinations(self) -> Iterator[Examination]:
        answer = self._runtimes.ask_fresh(self._place, "installation")
        if answer.results:
            yield from self._packages(answer.results[0])
        if answer.status != "ok":
            yield Examination(
                "import", "failed", f"`import onnxruntime` fails: {answer.log or answer.detail}"
            )
            return
        build = answer.results[1]
        yield Examination("import", "ok", f"ONNX Runtime {build['version']} from {build['folder']}")
        versions = {version for _, version in answer.results[0]["distributions"]}
        if versions and releases.parse_version(build["version"]) not in map(releases.parse_version, versions):
            detail = f"the package that is imported is not the installed {listing(sorted(versions))}"
            yield Examination("import", "failed", detail, "take that folder off the module path")
        yield from self._providers(build["providers"])
        in_use = {*build["providers"], *(target.provider_name for target in self._wanted)}
        for provider in all_providers():
            yield from provider.examine(self._runtimes, self._place, in_use)
        yield self._self_test()

    def _packages(self, found: dict[str, Any]) -> Iterator[Examination]:
        names = [f"{name} {version}" for name, version in found["distributions"]]
        if len(names) > 1:
            remove = " ".join(dict.fromkeys(name for name, _ in found["distributions"]))
            detail = f"{listing(names)} install the same package, so their files shadow each other"
            yield Examination(
                "packages", "failed", detail, f"pip uninstall {remove}, then install one of them"
            )
        else:
            yield Examination("packages", "ok", f"{listing(names) or 'none'} on Python {found['python']}")

    def _providers(self, listed: list[str]) -> Iterator[Examination]:
        setups = [target.provider.session_setup(target) for target in self._wanted]
        asked = {setup.name: setup for setup in setups}
        for name in dict.fromkeys([*listed, *asked]):
            if name not in listed:
                yield Examination(
                    name, "failed", "this build does not have it, so a session would run on the CPU"
                )
                continue
            answer = self._session(name, dict(asked[name].options) if name in asked else {})
            if answer.results and name in answer.results[0]["providers"]:
                yield Examination(name, "ok", "starts")
            else:
                why = tidy(answer.detail or answer.log) or "the session falls back to the CPU"
                yield Examination(
                    name, "failed" if name in asked else "warning", f"is listed, and does not start: {why}"
                )

    def _self_test(self) -> Examination:
        fault = self._fault(self._imports)
        after = f" after importing {listing(self._imports)}" if self._imports else ""
        if fault is None:
            return Examination("self-test", "ok", f"a small model gives the right results{after}")
        if fault.startswith("cannot import") or self._fault([]):
            return Examination("self-test", "failed", fault)
        count = next(
            n
            for n in range(1, len(self._imports) + 1)
            if n == len(self._imports) or self._fault(self._imports[:n])
        )
        culprit, advice = self._imports[count - 1], None
        if self._fault(self._imports, preload=True) is None:
            advice = (
                f"{quote(culprit)} brings its own copy of the C++ library (-static-libstdc++; "
                "onnxruntime#19151). "
                f"Link it dynamically, or run this before importing it, which was seen to cure it: {_PRELOAD}"
            )
        return Examination(
            "self-test", "failed", f"once {quote(culprit)} is imported, a valid model fails: {fault}", advice
        )

    def _fault(self, imports: Sequence[str], *, preload: bool = False) -> str | None:
        answer = self._session(CPU_NAME, {}, imports, preload=preload)
        if answer.status != "ok":
            return (
                tidy(answer.detail) if answer.status == "error" else f"the process ends with {answer.detail}"
            )
        outputs = answer.results[1]["outputs"]
        return None if outputs == _EXPECTED else f"it gives {outputs}, not {_EXPECTED}"

    def _session(
        self, provider: str, options: dict[str, str], imports: Sequence[str] = (), *, preload: bool = False
    ) -> Answer:
        self._runtimes.progress(f"trying {provider}")
        return self._runtimes.ask_fresh(
            self._place,
            "self_test",
            model=self._model,
            provider=provider,
            options=options,
            imports=imports,
            folder=str(Path.cwd()),
            preload=preload,
        )
