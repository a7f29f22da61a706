"""Reports as one JSON document. Fields are only ever added."""

import json
import math
from collections.abc import Sequence
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any

from onnxlint.findings import Finding
from onnxlint.reports import CheckReport, CompareReport, FixReport, Unreadable
from onnxlint.target import Target

SCHEMA_VERSION = 1


def document(reports: Sequence[object]) -> str:
    return dumps({"files": list(reports)})


def dumps(content: dict[str, Any]) -> str:
    return json.dumps({"schema_version": SCHEMA_VERSION, **plain(content)}, indent=2)


def plain(item: Any) -> Any:
    match item:
        case Target():
            session = item.session
            where = {"ep": item.ep, "ort": str(item.release), "options": dict(item.options)}
            return where | {
                "opt_level": session.opt_level,
                "disabled_optimizers": list(session.disabled_optimizers),
                "platform": item.platform,
                "build": item.build,
            }
        case Unreadable():
            return {"path": item.path, "error": item.error, "findings": []}
        case CheckReport():
            return {
                "path": item.path,
                "findings": plain(item.findings),
                "targets": plain(item.targets),
                "baselined": item.baselined,
                "backing": plain(item.backing),
                "skipped": plain(item.skipped),
            }
        case Finding():
            return {f.name: plain(getattr(item, f.name)) for f in fields(item) if f.repr}
        case FixReport():
            own = {
                f.name: plain(getattr(item, f.name))
                for f in fields(item)
                if f.name not in ("model", "remaining")
            }
            return own | {"verified": item.verified, "findings": plain(item.remaining.findings)}
        case CompareReport():
            return {f.name: plain(getattr(item, f.name)) for f in fields(item)} | {"agrees": item.ok}
        case dict():
            return {key: plain(value) for key, value in item.items()}
        case list() | tuple():
            return [plain(value) for value in item]
        case Path():
            return str(item)
        case float() if not math.isfinite(item):
            return None
    return {f.name: plain(getattr(item, f.name)) for f in fields(item)} if is_dataclass(item) else item
