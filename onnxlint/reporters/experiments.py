"""The reports of `probe`, `reduce` and `doctor`, for people."""

from dataclasses import replace

from onnxlint.reporters.terminal import Piece, Terminal
from onnxlint.reports import Cell, Diagnosis, DoctorReport, ProbeReport, ReduceReport
from onnxlint.target import Target, describe_targets
from onnxlint.text import listing, plural, quote

_WORDS = {"load": "no load", "run": "no run", "crash": "crashes", "hang": "hangs", "unavailable": "-"}


def probe(out: Terminal, report: ProbeReport) -> None:
    rows: dict[Target, list[Cell]] = {}
    for cell in report.cells:
        rows.setdefault(cell.target.at_level("all"), []).append(cell)
    levels = [cell.target.session.opt_level for cell in max(rows.values(), key=len)]
    table: list[list[Piece]] = [[(word, "dim") for word in ("provider", "release", *levels)]]
    for target, cells in rows.items():
        words = [(_WORDS.get(c.verdict, c.verdict), "good" if c.verdict == "ok" else "error") for c in cells]
        table.append([target.provider_title, str(target.release), *words, *[""] * (len(levels) - len(cells))])
    out.line((f"{report.path}:", "bold"))
    out.table(table)
    out.line()
    inputs = "your inputs" if report.has_real_inputs else "seeded inputs"
    out.field(
        "control",
        f"{report.control}, optimizations off, on {inputs}"
        if report.control
        else "none: it does not run unoptimized",
    )
    out.field("vote", report.vote)
    out.field("disagree", report.disagreement, "error")
    out.field("not run", listing(report.not_reached), "warning")
    for detail in dict.fromkeys(c.detail for c in report.cells if c.verdict == "unavailable"):
        out.field(
            "not run",
            f"{describe_targets(c.target for c in report.cells if c.detail == detail)}: {detail}",
            "warning",
        )
    out.field(
        "note", next((c.detail for c in report.cells if c.verdict == "ok" and c.detail != "runs"), None)
    )
    if report.first_nan:
        style = "error" if report.is_nan_a_fault else "warning"
        out.field("NaN", f"the control gives NaN too, starting at {report.first_nan}", style)
    alike: dict[object, list[Diagnosis]] = {}
    for diagnosis in report.diagnoses:
        alike.setdefault(
            replace(diagnosis, target=report.cells[0].target, detail=diagnosis.detail[:40]), []
        ).append(diagnosis)
    for group in alike.values():
        first = group[-1]
        out.line()
        out.line(
            (describe_targets(diagnosis.target for diagnosis in group), "error"),
            f": {first.summary or first.detail}",
        )
        out.field("because", first.cause)
        out.field("avoid", first.code)
        out.field("detail", first.summary and first.detail)
        if not first.highest_level and first.verdict == "run" and not report.has_real_inputs:
            out.field("advice", "the inputs were made up; give real ones with --inputs")


def reduce(out: Terminal, report: ReduceReport) -> None:
    out.line(
        (f"{report.path}: ", "bold"), f"{plural(report.nodes_before, 'node')} became {report.nodes_after}"
    )
    out.field("target", str(report.target))
    out.field("failure", report.failure)
    out.field("because", listing(report.optimizers))
    if report.randomized:
        out.field("weights", f"{len(report.randomized)} replaced by random ones")
    out.field(
        "kept",
        (report.kept_weights and f"the failure needs the real {listing(map(quote, report.kept_weights))}")
        or None,
        "warning",
    )
    out.field(
        "wrote", listing(str(path) for path in (report.output, report.inputs, report.script) if path), "good"
    )


def doctor(out: Terminal, report: DoctorReport) -> None:
    out.line((f"{report.path}:", "bold"))
    rows: list[list[Piece]] = []
    for item in report.examinations:
        rows.append(
            [
                (item.status, {"ok": "good", "failed": "error"}.get(item.status, "warning")),
                item.subject,
                item.detail,
            ]
        )
        rows += [["", "", item.advice]] if item.advice else []
    out.table(rows)
