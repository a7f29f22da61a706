"""The manifest that `split` writes beside the stages."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path, PureWindowsPath

from onnxlint.errors import ModelError, UsageError
from onnxlint.text import quote

MANIFEST = "manifest.json"
FORMAT_VERSION = 1


@dataclass(frozen=True)
class StageEntry:
    model: str
    """A file beside the manifest."""
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    provider: str
    provider_options: dict[str, str]


@dataclass(frozen=True)
class Manifest:
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    stages: tuple[StageEntry, ...]

    def dumps(self) -> str:
        return json.dumps({"format_version": FORMAT_VERSION, **asdict(self)}, indent=2) + "\n"

    @classmethod
    def read(cls, path: Path) -> "Manifest":
        try:
            content = json.loads(path.read_text(encoding="utf-8-sig"))
            if content["format_version"] > FORMAT_VERSION:
                raise ModelError(f"{quote(str(path))} was written by a newer onnxlint; upgrade to read it")
            stages = tuple(
                StageEntry(
                    s["model"],
                    tuple(s["inputs"]),
                    tuple(s["outputs"]),
                    s["provider"],
                    dict(s["provider_options"]),
                )
                for s in content["stages"]
            )
            if outside := next((s.model for s in stages if PureWindowsPath(s.model).name != s.model), None):
                raise ModelError(f"the stage {quote(outside)} is not a file beside the manifest")
            return cls(tuple(content["inputs"]), tuple(content["outputs"]), stages)
        except OSError as error:
            raise ModelError(f"cannot read {quote(str(path))}: {error.strerror}") from error
        except (ValueError, KeyError, TypeError) as error:
            raise ModelError(
                f"{quote(str(path))} is no manifest of stages: {type(error).__name__} {error}"
            ) from error


def require_replaceable(path: Path) -> None:
    """Other programs call their files manifest.json too."""
    try:
        if path.exists():
            Manifest.read(path)
    except ModelError as error:
        raise UsageError(f"{quote(str(path))} is not from `split`; choose another folder") from error
