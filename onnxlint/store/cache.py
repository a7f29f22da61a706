"""Results of `check`, kept for as long as nothing that they depend on changes.

Nothing here imports onnx, so a file that is unchanged costs only the start of Python. An entry carries
a checksum and appears by a rename: one that is damaged or half written is a miss.
"""

import hashlib
import json
import os
import sys
import tempfile
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple

from onnxlint.findings import Evidence, Extent, Finding, Fix, Place, Safety, Severity
from onnxlint.releases import Release
from onnxlint.reports import Backing, CheckReport, Placement, Skipped
from onnxlint.store.folders import cache_folder
from onnxlint.target import SessionSettings, Target

_LARGEST_HASHED = 2**30  # beyond that, a file counts as changed when its size, times or inode do
_SETTLED_SECONDS = 2  # the coarsest file times in use
_KEPT_SECONDS = 30 * 24 * 3600


class Checked(NamedTuple):
    report: CheckReport
    notices: list[str]
    depends_on: list[Path] | None
    """The other files that the result follows from; None if it must not be kept."""


class Cache:
    def __init__(self, settings: Mapping[str, object]) -> None:
        """`settings` is everything besides the files that decides a result."""
        self._folder = cache_folder() / "results"
        self._context = json.dumps([settings, _installation()], sort_keys=True, default=str)

    def key(self, path: Path) -> str | None:
        digest = self._state(path)
        return digest and _hash(self._context, str(path), os.path.abspath(path), digest)  # noqa: PTH100

    def load(self, key: str) -> Checked | None:
        entry = self._read(key)
        with suppress(KeyError, TypeError, ValueError):
            if entry and all(self._state(Path(name)) == digest for name, digest in entry["files"].items()):
                return Checked(_report(entry["report"]), entry["notices"], None)
        return None

    def store(self, key: str, path: Path, checked: Checked, started: float) -> None:
        """Unless a file changed after `started`, when the work began."""
        others = checked.depends_on
        if others is None or key != self.key(path) or any(_changed_at(file) >= started for file in others):
            return
        report = {**vars(checked.report), "placements": list(checked.report.placements.items())}
        self._write(
            key,
            {
                "files": {str(file): self._state(file) for file in others},
                "notices": checked.notices,
                "report": report,
            },
        )
        if key.startswith("0"):  # now and then
            self._sweep()

    def _state(self, path: Path) -> str | None:
        """The content, and where the links lead: ONNX Runtime refuses the same bytes in another place."""
        digest = self._digest(path)
        return digest and _hash(digest, os.path.realpath(path), os.path.realpath(path.parent))

    def _digest(self, path: Path) -> str | None:
        """Of the content, which is read again only when the file's times say that it may have changed."""
        try:
            stamp = _hash(os.path.realpath(path), *_stamp(path))
            if not path.is_file() or path.stat().st_size > _LARGEST_HASHED:
                return stamp if path.is_file() else None
            if known := self._read(stamp):
                return str(known["digest"])
            is_settled = time.time() - _changed_at(path) > _SETTLED_SECONDS
            with path.open("rb") as file:
                digest = hashlib.file_digest(file, "sha256").hexdigest()
        except OSError:
            return None
        if is_settled:
            self._write(stamp, {"digest": digest})
        return digest

    def _read(self, key: str) -> dict[str, Any] | None:
        with suppress(OSError, ValueError):
            checksum, _, body = (self._folder / key).read_text(encoding="ascii").partition("\n")
            if checksum == _hash(key, body):
                return dict(json.loads(body))
        return None

    def _write(self, key: str, content: dict[str, Any]) -> None:
        body = json.dumps(content, default=lambda item: str(item) if isinstance(item, Path) else asdict(item))
        with suppress(OSError):
            self._folder.mkdir(parents=True, exist_ok=True)
            with tempfile.NamedTemporaryFile(
                "w", dir=self._folder, encoding="ascii", newline="\n", delete=False
            ) as file:
                file.write(f"{_hash(key, body)}\n{body}")
            Path(file.name).replace(self._folder / key)

    def _sweep(self) -> None:
        with suppress(OSError):
            for file in self._folder.iterdir():
                if time.time() - file.stat().st_mtime > _KEPT_SECONDS:
                    file.unlink()


def _hash(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()


def _stamp(path: Path) -> tuple[int, ...]:
    status = path.stat()
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino


def _changed_at(path: Path) -> float:
    with suppress(OSError):
        return max(path.stat().st_mtime, path.stat().st_ctime)
    return 0


def _installation() -> str:
    """Our own files, and the folders that change when any package is installed or removed."""
    from onnxlint import __version__

    own = (
        Path(folder, name)
        for folder, _, names in os.walk(Path(__file__).parents[1])
        for name in names
        if name.endswith((".py", ".json"))
    )
    added = os.environ.get("PYTHONPATH", "").split(os.pathsep)
    sites = (Path(entry) for entry in sys.path if entry.endswith("-packages") or (entry and entry in added))
    return _hash(__version__, sys.executable, *_stamps(own), *_stamps(sites))


def _stamps(paths: Iterable[Path]) -> list[tuple[str, tuple[int, ...]]]:
    return sorted((str(path), _stamp(path)) for path in paths if path.exists())


def _target(plain: dict[str, Any]) -> Target:
    session = plain["session"]
    settings = SessionSettings(
        session["opt_level"],
        tuple(session["disabled_optimizers"]),
        tuple(map(Path, session["custom_op_libraries"])),
    )
    options = tuple(map(tuple, plain["options"]))
    return Target(
        plain["ep"],
        Release(*plain["release"]),
        options,
        settings,
        platform=plain["platform"],
        build=plain["build"],
    )


def _place(plain: list[Any]) -> Place:
    place = Place(*plain)
    return place._replace(types=tuple(place.types), inputs=tuple(place.inputs))


def _finding(plain: dict[str, Any]) -> Finding:
    fix = plain["fix"] and Fix(
        Safety(plain["fix"]["safety"]), plain["fix"]["summary"], tuple(plain["fix"]["flags"])
    )
    typed: dict[str, Any] = {
        "severity": Severity(plain["severity"]),
        "evidence": Evidence(plain["evidence"]),
        "fix": fix,
        "extent": plain["extent"] and Extent(*plain["extent"]),
        "places": tuple(map(_place, plain["places"])),
        "targets": tuple(map(_target, plain["targets"])),
    }
    return Finding(**plain | typed)


def _report(plain: dict[str, Any]) -> CheckReport:
    return CheckReport(
        plain["path"],
        tuple(map(_finding, plain["findings"])),
        tuple(map(_target, plain["targets"])),
        Severity(plain["fail_on"]),
        tuple(plain["pins"]),
        {_target(target): Placement(**placement) for target, placement in plain["placements"]},
        flags=tuple(plain["flags"]),
        has_configured_targets=plain["has_configured_targets"],
        backing=tuple(Backing(**each | {"target": _target(each["target"])}) for each in plain["backing"]),
        skipped=tuple(Skipped(**part) for part in plain["skipped"]),
    )
