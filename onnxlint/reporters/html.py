"""Reports as one page that needs no network. Names reach its script only as JSON, and are set as text."""

import base64
import hashlib
import json
from collections.abc import Sequence
from importlib import resources

from onnxlint.reporters.comparison_page import section
from onnxlint.reporters.json import plain
from onnxlint.reports import CompareReport, PartitionReport


def document(reports: Sequence[object]) -> str:
    folder = resources.files(__package__) / "page"
    style, script = ((folder / name).read_text(encoding="utf-8") for name in ("page.css", "page.js"))
    entries = [
        plain(report)
        | (
            {"title": str(report.target), "provider": report.target.provider.title}
            if isinstance(report, PartitionReport)
            else {}
        )
        for report in reports
        if not isinstance(report, CompareReport)
    ]
    sections = "".join(section(report) for report in reports if isinstance(report, CompareReport))
    command = "compare" if sections else "partitions"
    needs_script = "<noscript>This page needs JavaScript.</noscript>" if entries else ""
    data = json.dumps(entries, separators=(",", ":")).replace("<", "\\u003c")
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    return f"""<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
  content="default-src 'none'; style-src 'unsafe-inline'; script-src 'sha256-{digest}'">
<title>onnxlint {command}</title>
<style>{style}</style>
<body>
{sections}{needs_script}
<script type="application/json" id="data">{data}</script>
<script>{script}</script>
</body>
</html>"""
