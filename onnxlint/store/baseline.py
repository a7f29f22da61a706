"""A file of accepted findings, so that only new or worse ones fail."""

import json
import math
import re
from collections.abc import Callable, Container, Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

from onnxlint.errors import ConfigError
from onnxlint.findings import COMPUTE_LEFT, PARTITIONS, Extent, Finding, Place, Severity
from onnxlint.reports import CheckReport
from onnxlint.store.accepting import Entry, new_findings, target_label
from onnxlint.store.folders import relative_to

FORMAT_VERSION = 1
T = TypeVar("T")


class Baseline:
    def __init__(self, path: Path, *, may_be_new: bool = False) -> None:
        self.path = path
        self._files: dict[str, list[dict[str, Any]]] = {}
        try:
            content = _typed(json.loads(path.read_bytes()), dict, "the file")
            if _field(content, "format_version", int) > FORMAT_VERSION:
                raise ConfigError(f"{path}: the baseline was written by a newer onnxlint; upgrade to read it")
            self._files = _field(content, "files", dict)
            for name in self._files:
                self._entries(name)
        except FileNotFoundError as error:
            if not may_be_new:
                raise ConfigError(
                    f"{path}: there is no such baseline; --update-baseline writes it"
                ) from error
        except OSError as error:
            raise ConfigError(f"{path}: cannot read the baseline: {error.strerror}") from error
        except (ValueError, OverflowError, RecursionError) as error:
            raise ConfigError(f"{path}: not a baseline: {error}") from error

    def applied_to(
        self, report: CheckReport, read_names: Callable[[], Container[str]] = tuple
    ) -> CheckReport:
        """Without the accepted findings. One that has a new place, or a greater extent, stays whole.

        `read_names` gives the names in the model, which tell a renamed node from another one.
        """
        new = new_findings(report.findings, self._entries(self._name(report)), read_names)
        return replace(report, findings=tuple(new), baselined=len(report.findings) - len(new))

    def accept(self, reports: Iterable[CheckReport]) -> None:
        """The entries of other files stay, as a hook sees only the files that changed."""
        for report in reports:
            if not report.is_skipped:
                self._files[self._name(report)] = [_stored(finding) for finding in report.findings]

    def dumps(self) -> str:
        files = {name: entries for name, entries in sorted(self._files.items()) if entries}
        return json.dumps({"format_version": FORMAT_VERSION, "files": files}, indent=2) + "\n"

    def _name(self, report: CheckReport) -> str:
        return relative_to(report.path, self.path.parent)

    def _entries(self, name: str) -> list[Entry]:
        stored = _typed(self._files.get(name, []), list, f"what it has for {name!r}")
        return [_entry(_typed(each, dict, "an entry")) for each in stored]


def _stored(finding: Finding) -> dict[str, Any]:
    stored: dict[str, Any] = {
        "fingerprint": finding.fingerprint,
        "providers": list(dict.fromkeys(target.ep for target in finding.targets)),
        "count": finding.count,
        "message": finding.message,
    }
    if finding.places:
        stored["places"] = [_stored_place(place) for place in finding.places]
    if finding.extent:
        stored["extent"] = finding.extent._asdict()
        stored["targets"] = [target_label(target) for target in finding.targets]
    return stored


def _stored_place(place: Place) -> dict[str, Any]:
    fields = place._asdict().items()
    return {key: list(value) if isinstance(value, tuple) else value for key, value in fields if value}


def _entry(stored: dict[str, Any]) -> Entry:
    code, _, rest = _field(stored, "fingerprint", str).partition("/")
    severity, _, op_type = rest.partition("/")
    count, message = _field(stored, "count", int), _field(stored, "message", str, "")
    if count < 0:
        raise ValueError("'count' is negative")
    places = None
    if "places" in stored:
        places = tuple(_place(_typed(each, dict, "a place")) for each in _field(stored, "places", list))
    extent = _extent(_field(stored, "extent", dict)) if "extent" in stored else _extent_in(code, message)
    providers, targets = _strings(stored, "providers"), _strings(stored, "targets", [])
    return Entry(code, Severity(severity), op_type, providers, count, message, places, extent, targets)


def _place(stored: dict[str, Any]) -> Place:
    name, tensor, kind = (_field(stored, key, str, "") for key in ("name", "tensor", "kind"))
    number, among = (_field(stored, key, int, 0) for key in ("number", "among"))
    return Place(
        name, tensor, kind, number, among, _strings(stored, "types", []), _strings(stored, "inputs", [])
    )


def _extent(stored: dict[str, Any]) -> Extent:
    amount = stored.get("amount")
    if not isinstance(amount, int | float) or not math.isfinite(amount):
        raise ValueError("'amount' is no finite number")
    return Extent(_field(stored, "what", str), amount)


def _extent_in(code: str, message: str) -> Extent | None:
    """Before extents were stored, only the message of a budget had its figure."""
    if code == "EP007" and (found := re.search(r" gets (\d+) partition", message)):
        return Extent(PARTITIONS, int(found[1]))
    if code == "EP007" and (found := re.search(r" gets (\d+\.\d)% of the compute", message)):
        return Extent(COMPUTE_LEFT, round(100 - float(found[1]), 1))
    return None


def _field(stored: dict[str, Any], key: str, kind: type[T], default: T | None = None) -> T:
    if key not in stored and default is None:
        raise ValueError(f"{key!r} is missing")
    return _typed(stored.get(key, default), kind, repr(key))


def _strings(stored: dict[str, Any], key: str, default: list[Any] | None = None) -> tuple[str, ...]:
    return tuple(_typed(item, str, f"an item of {key!r}") for item in _field(stored, key, list, default))


def _typed(value: object, kind: type[T], what: str) -> T:
    if not isinstance(value, kind):
        wanted = {dict: "an object", list: "a list", str: "a string", int: "a whole number"}[kind]
        raise ValueError(f"{what} is not {wanted}")
    return value
