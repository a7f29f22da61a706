"""Run a case on real releases, and say how they go wrong."""

import re
import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from onnxlint.config.settings import Settings
from onnxlint.diagnosis.bisect import _fewest
from onnxlint.engine.lint import Linter
from onnxlint.findings import Severity
from onnxlint.model.model import Model
from onnxlint.ort.optimizers import NAMES
from onnxlint.ort.versions import highest_opset
from onnxlint.registry import all_rules
from onnxlint.releases import Release
from onnxlint.runtime.error_text import tidy
from onnxlint.runtime.runtimes import Runtimes
from onnxlint.runtime.session import Outputs
from onnxlint.runtime.worker import Answer, Worker
from onnxlint.target import OptLevel, Target
from onnxlint.verify.compare import compare

from .cases import Case

_TIMEOUT = 60.0  # generous, as a busy machine must not pass for a hang
_NO_KERNEL = "Could not find an implementation"


@dataclass(frozen=True)
class Outcome:
    outputs: Outputs | None
    effect: str = ""
    """Where there are no outputs: load, run, crash or hang."""
    message: str = ""


@dataclass(frozen=True)
class Symptom:
    """What stays the same while a case is shrunk."""

    part: Literal["kernel", "optimizer", "rules"]
    effect: str
    message: str = ""
    optimizers: tuple[str, ...] = ()

    def __str__(self) -> str:
        culprit = " + ".join(self.optimizers) or self.part
        return f"{culprit}: {self.effect}" + (f" ({self.message})" if self.message else "")


class Sessions:
    """A long-lived worker for each release."""

    def __init__(self) -> None:
        self._runtimes = Runtimes()
        self._workers: dict[Path, Worker] = {}
        self._evaluator = Worker(Path(sys.executable))  # on its own, as it is slow to restart after a crash
        self.count = 0

    def close(self) -> None:
        self._runtimes.close()
        for worker in (self._evaluator, *self._workers.values()):
            worker.close()

    def run(self, case: Case, release: Release, level: OptLevel, without: tuple[str, ...] = ()) -> Outcome:
        self.count += 1
        answer = self._worker(self._runtimes.python_of(Target("cpu", release))).ask(
            "session",
            _TIMEOUT,
            model=case.model.SerializeToString(),
            providers=[("CPUExecutionProvider", {})],
            level=level,
            disabled_optimizers=without,
            libraries=[],
            config={},
            save_as=None,
            feeds=[case.feeds],
            enough=None,
            placement=False,
            threads=1,
        )
        return _outcome(answer)

    def reference(self, case: Case) -> Outcome:
        model = case.model.SerializeToString()
        return _outcome(
            self._evaluator.ask("reference", _TIMEOUT, model=model, feeds=[case.feeds], enough=None)
        )

    def rules_against(self, case: Case, release: Release, least: Severity = Severity.WARNING) -> list[str]:
        """The codes of the static rules that object to the case."""
        settings = Settings((Target("cpu", release),), tuple(all_rules()))
        found = Linter(Model(case.model), settings, self._runtimes).find()
        return sorted({item.rule.code for item in found if item.severity.rank <= least.rank})

    def _worker(self, python: Path) -> Worker:
        if python not in self._workers:
            self._workers[python] = Worker(python, isolated=python != Path(sys.executable))
        return self._workers[python]


class Trial:
    """One case. No session is run twice."""

    def __init__(self, sessions: Sessions, case: Case) -> None:
        self._sessions, self.case = sessions, case
        self._outcomes: dict[tuple[Release, OptLevel], Outcome] = {}
        self._reference: Outcome | None = None

    def loads_on(self, release: Release) -> bool:
        return self.case.opset <= (highest_opset(release) or 0)

    def outcome(self, release: Release, level: OptLevel) -> Outcome:
        if (release, level) not in self._outcomes:
            self._outcomes[release, level] = self._sessions.run(self.case, release, level)
        return self._outcomes[release, level]

    def reference(self) -> Outcome:
        if self._reference is None:
            self._reference = self._sessions.reference(self.case)
        return self._reference

    def symptom(self, release: Release, newest: Release) -> Symptom | None:
        """Without the optimizers at fault, which take more sessions to find."""
        optimized = self.outcome(release, "all")
        expected = self._expected(newest)
        if expected.outputs is not None and not self.difference(optimized, expected):
            return None
        plain = self.outcome(release, "disable")
        if plain.outputs is not None and (symptom := self.difference(optimized, plain)):
            return replace(symptom, part="optimizer")
        if plain.effect in ("crash", "hang"):
            return Symptom("kernel", plain.effect)
        # The kernel tables know what is missing, and the single ops show what a pattern's kernels do.
        if expected.outputs is None or self.case.generator.is_pattern or _NO_KERNEL in plain.message:
            return None
        symptom = self.difference(plain, expected)
        if symptom and plain.outputs is not None and self._differs_from(newest, plain):
            # Set apart, as a fault of the reference would otherwise hide what changed between releases.
            return replace(symptom, message="releases disagree")
        return symptom

    def blame(self, release: Release, symptom: Symptom, suspects: Sequence[str]) -> Symptom:
        """`suspects` are tried first."""

        def cures(names: Sequence[str]) -> bool:
            return self._is_cured(release, tuple(names))

        if symptom.part != "optimizer":
            return symptom
        optimizers = _fewest(suspects, cures) if suspects else ()
        return replace(symptom, optimizers=optimizers or _fewest(NAMES, cures))

    def shows(self, symptom: Symptom, release: Release, newest: Release) -> bool:
        if not self.loads_on(release):
            return False
        if symptom.part == "rules":
            return self.false_alarm(release, newest) == symptom
        if self.symptom(release, newest) != replace(symptom, optimizers=()):
            return False
        return not symptom.optimizers or self._is_cured(release, symptom.optimizers)

    def false_alarm(self, release: Release, newest: Release) -> Symptom | None:
        """An error from the rules, where the release gives the expected result."""
        expected = self._expected(newest)
        if expected.outputs is None or self.difference(self.outcome(release, "all"), expected):
            return None
        try:
            codes = self._sessions.rules_against(self.case, release, Severity.ERROR)
        except Exception as error:
            return Symptom("rules", "exception", _without_names(repr(error)))
        return Symptom("rules", "false alarm", ", ".join(codes)) if codes else None

    def difference(self, got: Outcome, expected: Outcome) -> Symptom | None:
        assert expected.outputs is not None
        if got.outputs is None:
            return Symptom("kernel", got.effect, _without_names(got.message))
        slack = dict.fromkeys(expected.outputs, self.case.slack)
        for name, value in expected.outputs.items():
            if self.case.slack and value.dtype.kind in "iu":
                slack[name] = max(self.case.slack, 1)  # it counts in quantization steps
        difference = compare([got.outputs], [expected.outputs], free="NaN", slack=slack)
        if difference.is_within(self.case.tolerance):
            return None
        return Symptom("kernel", "wrong shape" if difference.in_shape else "wrong values")

    def _expected(self, newest: Release) -> Outcome:
        """The newest release stands in for the reference where that is slow, or cannot run the op."""
        if self.case.generator.is_pattern or self.reference().outputs is None:
            return self.outcome(newest, "disable")
        return self.reference()

    def _differs_from(self, release: Release, outcome: Outcome) -> bool:
        other = self.outcome(release, "disable")
        return other.outputs is not None and self.difference(outcome, other) is not None

    def _is_cured(self, release: Release, optimizers: tuple[str, ...]) -> bool:
        got = self._sessions.run(self.case, release, "all", optimizers)
        return not self.difference(got, self.outcome(release, "disable"))


def _outcome(answer: Answer) -> Outcome:
    if answer.status == "ok":
        return Outcome(answer.results[1]["outputs"])
    if answer.status != "error":
        return Outcome(None, answer.status, answer.detail)
    return Outcome(None, "run" if answer.results else "load", tidy(answer.detail))


def _without_names(message: str) -> str:
    """The part of an error's text that other cases with the same cause share."""
    message = re.sub(r"^.*(Status Message:|inferencing failed:|during initialization:) *", "", message)
    message = re.sub(r"'[^']*'|\"[^\"]*\"|\{[^}]*\}|\w*\d\w*|\(\w+\)", "_", message)
    return re.sub(r"[-_, ]*_[-_, ]*", " _ ", message)[:110].strip()
