"""A file of accepted findings, so that only new ones fail."""

import json
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

from onnxlint.errors import ConfigError
from onnxlint.findings import Finding
from onnxlint.folders import relative_to
from onnxlint.reports import CheckReport

FORMAT_VERSION = 1


class Baseline:
    def __init__(self, path: Path, *, may_be_new: bool = False) -> None:
        self.path = path
        self._files: dict[str, list[dict[str, Any]]] = {}
        try:
            content = json.loads(path.read_bytes())
            if content["format_version"] > FORMAT_VERSION:
                raise ConfigError(f"{path}: the baseline was written by a newer onnxlint; upgrade to read it")
            self._files = {name: list(entries) for name, entries in content["files"].items()}
            for name in self._files:
                self._allowance(name)
        except FileNotFoundError as error:
            if not may_be_new:
                raise ConfigError(
                    f"{path}: there is no such baseline; --update-baseline writes it"
                ) from error
        except OSError as error:
            raise ConfigError(f"{path}: cannot read the baseline: {error.strerror}") from error
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise ConfigError(f"{path}: not a baseline: {type(error).__name__} {error}") from error

    def applied_to(self, report: CheckReport) -> CheckReport:
        """Without the accepted findings. One that has more places than were accepted stays."""
        left, new = self._allowance(self._name(report)), []
        for finding in report.findings:
            keys = _keys(finding)
            if all(left[key] >= finding.count for key in keys):
                left.subtract(dict.fromkeys(keys, finding.count))
            else:
                new.append(finding)
        return replace(report, findings=tuple(new), baselined=len(report.findings) - len(new))

    def accept(self, reports: Iterable[CheckReport]) -> None:
        """The entries of other files stay, as a hook sees only the files that changed."""
        for report in reports:
            self._files[self._name(report)] = [
                {
                    "fingerprint": f.fingerprint,
                    "providers": [ep for _, ep in _keys(f)],
                    "count": f.count,
                    "message": f.message,
                }
                for f in report.findings
            ]

    def dumps(self) -> str:
        files = {name: entries for name, entries in sorted(self._files.items()) if entries}
        return json.dumps({"format_version": FORMAT_VERSION, "files": files}, indent=2) + "\n"

    def _name(self, report: CheckReport) -> str:
        return relative_to(report.path, self.path.parent)

    def _allowance(self, name: str) -> Counter[tuple[str, str]]:
        counts: Counter[tuple[str, str]] = Counter()
        for entry in self._files.get(name, []):
            counts.update({(entry["fingerprint"], ep): int(entry["count"]) for ep in entry["providers"]})
        return counts


def _keys(finding: Finding) -> list[tuple[str, str]]:
    return [(finding.fingerprint, ep) for ep in dict.fromkeys(target.ep for target in finding.targets)]
