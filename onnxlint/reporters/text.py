"""Reports for people."""

from collections import Counter
from collections.abc import Sequence

from onnxlint import releases
from onnxlint.findings import Evidence, Finding, Safety, Severity
from onnxlint.known_providers import provider_of
from onnxlint.reporters.commands import fix_command
from onnxlint.reporters.terminal import Piece, Terminal
from onnxlint.reports import (
    Backing,
    Change,
    CheckReport,
    FixReport,
    PartitionReport,
    Placement,
    Precision,
    Speed,
    SplitReport,
    Trial,
)
from onnxlint.target import Target, describe_targets
from onnxlint.text import listing, plural, quote, size

_EVIDENCE = {
    Evidence.OBSERVED: "; observed",
    Evidence.REPORTED: "; reported by users",
    Evidence.PREDICTED: "",
}
_LEVELS = {"ran": "ran", "loaded": "only loaded", "rules": "the rules alone"}
_NOTE_STARTS = {"ran": "ran, but", "loaded": "loaded, not run:", "rules": "checked by the rules alone:"}
_MOST_CAUSES = 10
_MOST_NODES = 25


def check(out: Terminal, report: CheckReport) -> None:
    for finding in report.findings:
        _finding(out, report, finding)
        out.line()
    for level, note in dict.fromkeys((each.level, each.note) for each in report.backing if each.note):
        out.line((f"{report.path}: ", "bold"), (f"{_NOTE_STARTS[level]} {note}", "dim"))


def _finding(out: Terminal, report: CheckReport, finding: Finding) -> None:
    place = report.path
    if finding.cell:
        place += f":cell {finding.cell}"
    if finding.line:
        place += f":{finding.line}:{finding.column}"
    heading = (f"{finding.severity} {finding.code}", str(finding.severity))
    out.line((f"{place}: ", "bold"), heading, f" {finding.message}{and_more(finding.count)}")
    for name, text in explanation(report, finding):
        if name == "will":
            out.field("", f"will {text}")
        else:
            out.field(name, text)


def and_more(count: int) -> str:
    return f" (and {count - 1} more like it)" if count > 1 else ""


def message_with_cell(finding: Finding) -> str:
    """For the formats that place a finding only by its line in the file."""
    if finding.cell:
        return f"cell {finding.cell}, line {finding.line}: {finding.message}"
    return finding.message


def explanation(report: CheckReport, finding: Finding) -> list[tuple[str, str]]:
    """The lines under a finding's message, each with its heading."""
    fixed_in = f"; fixed in {finding.fixed_in}" if finding.fixed_in else ""
    lines = [
        ("target", describe_targets(finding.targets) + fixed_in + _EVIDENCE[finding.evidence]),
        ("in", finding.scope),
        ("because", finding.because),
    ]
    if finding.fix:
        lines += [
            ("fix", fix_command(report, finding)),
            ("will", finding.fix.summary),
            ("or", finding.advice),
        ]
    else:
        lines.append(("advice", finding.advice))
    lines.append(("detail", finding.detail))
    return [(name, text) for name, text in lines if text]


def check_summary(out: Terminal, reports: Sequence[CheckReport]) -> None:
    if not reports:
        return
    if len(rows := _by_target(reports)) > 1:
        out.table([[(word, "dim") for word in ("target", "errors", "warnings", "notes", "placement")], *rows])
    counts, where = summary_of(reports)
    out.line((counts, "good" if all(report.ok for report in reports) else "error"), where)


def summary_of(reports: Sequence[CheckReport]) -> tuple[str, str]:
    counts = _counts([finding for report in reports for finding in report.findings])
    accepted = sum(report.baselined for report in reports)
    targets = describe_targets(target for report in reports for target in report.targets)
    checked = [report for report in reports if not report.is_skipped]
    where = f" in {plural(len(checked), 'file')}"
    if targets:
        where += f" ({targets})"
    if accepted:
        where += f"; {accepted} in the baseline"
    if backed := _backing(reports):
        where += f"; {backed}"
    if len(checked) < len(reports):
        where += f"; {plural(len(reports) - len(checked), 'file')} skipped"
    if cells := sum(len(report.skipped) for report in checked):
        where += f"; {plural(cells, 'cell')} skipped"
    return counts or ("no new findings" if accepted else "no findings"), where


def _backing(reports: Sequence[CheckReport]) -> str:
    """What stood behind the verdicts. A model counts under the furthest that one of its sessions got."""
    by_level: dict[str, list[CheckReport]] = {level: [] for level in _LEVELS}
    for report in reports:
        levels = {each.level for each in report.backing}
        if furthest := next((level for level in _LEVELS if level in levels), None):
            by_level[furthest].append(report)
    clauses = []
    for level, models in by_level.items():
        if not models:
            continue
        every = [each for report in models for each in report.backing]
        own = [each for each in every if each.level == level]
        clause = "checked by the rules alone"
        if level != "rules":
            titles = dict.fromkeys(_ran_on(each) for each in own)
            clause = f"{_LEVELS[level]} on {listing(titles)}"
            if len(own) < len(every):
                clause += f" with {releases.describe(each.target.release for each in own)}"
        clauses.append(f"{len(models)} {clause}" if len(reports) > 1 else clause)
    return ", ".join(clauses)


def _ran_on(backing: Backing) -> str:
    is_own_provider = backing.ep == backing.target.ep and not backing.target.is_cpu
    title = backing.target.provider.title if is_own_provider else "the CPU"
    if backing.platform and backing.platform != backing.target.platform:
        return f"{title} of {backing.platform} (standing in for {backing.target.platform})"
    return title


def _by_target(reports: Sequence[CheckReport]) -> list[list[Piece]]:
    """A row for each provider and release; releases that fare alike share one."""
    rows: dict[tuple[object, ...], list[Target]] = {}
    for target in dict.fromkeys(target for report in reports for target in report.targets):
        own = [finding for report in reports for finding in report.findings if target in finding.targets]
        by_severity = Counter(finding.severity for finding in own)
        counts = [str(by_severity[severity]) for severity in Severity]
        placements = [report.placements[target] for report in reports if target in report.placements]
        where = "not checked" if any(finding.code == "EP001" for finding in own) else ""
        where = _spread(placements[0], target.ep) if len(placements) == len(reports) == 1 else where
        rows.setdefault(((target.provider_title, target.platform), *counts, where), []).append(target)
    return [[describe_targets(targets), *map(str, key[1:])] for key, targets in rows.items()]


def _counts(findings: Sequence[Finding]) -> str:
    counts = Counter(finding.severity for finding in findings)
    nouns = {Severity.ERROR: "error", Severity.WARNING: "warning", Severity.INFO: "note"}
    return listing(plural(counts[severity], noun) for severity, noun in nouns.items() if counts[severity])


def partitions(out: Terminal, report: PartitionReport, *, all_nodes: bool) -> None:
    nodes = [*report.nodes, *report.subgraph_nodes]
    on_cpu = [node for node in nodes if node.partition is None and not node.is_added_by_fix]
    out.line((f"{report.path}: ", "bold"), _spread(report.placement, report.target.ep))
    approximately = ", approximately" if report.approximate else ""
    source = f" on {report.observed_on}" if report.observed_on else ""
    out.field("target", f"{report.target}; {report.evidence}{source}{approximately}")
    out.field("not run", report.not_run)
    if report.failure:
        verb = "crashes" if report.outcome == "crash" else "fails"
        out.field("session", f"{verb}: {report.failure}", "error")
    for rank, cause in enumerate(report.causes[:_MOST_CAUSES], 1):
        sizes = " ".join(f"{name}={size}" for name, size in cause.dims.items())
        tried = f" (tried {sizes})" if sizes else ""
        out.field("causes" if rank == 1 else "", f"{rank}. {cause.message}{tried}")
    out.field("advice", report.alternative)
    shown = nodes if all_nodes else on_cpu[:_MOST_NODES]
    if shown:
        out.line()
        places = ("CPU" if node.partition is None else f"#{node.partition}" for node in shown)
        out.table(
            (at, n.op_type, quote(n.name), (n.reason or "", "dim"))
            for at, n in zip(places, shown, strict=True)
        )
    if len(on_cpu) > len(shown):
        out.line(f"  and {len(on_cpu) - len(shown)} more on the CPU; --all lists every node")
    out.line()


def _spread(placement: Placement, ep: str) -> str:
    title = provider_of(ep).title
    if placement.nodes and not placement.nodes_on_provider:
        return f"0 partitions: {title} takes no node of {placement.nodes}, so all runs on the CPU"
    nodes = f"{placement.nodes_on_provider} of {plural(placement.nodes, 'node')} on {title}"
    return (
        f"{plural(placement.partitions, 'partition')}, {nodes} with {placement.percent}% of the compute, "
        f"{size(placement.boundary_bytes)} crossing"
    )


def fix(out: Terminal, report: FixReport) -> None:
    for line in (report.diff or "").splitlines():
        out.line((line, {"+": "good", "-": "error", "@": "dim"}.get(line[:1], "")))
    out.line((f"{report.path}: ", "bold"), _headline(report))
    for plan in report.plans:
        out.field("before", _spread(plan.before, plan.target.ep))
        out.field("after", f"{_spread(plan.after, plan.target.ep)}; {plan.evidence} for {plan.target}")
        out.field("advice", plan.alternative)
    for speed in report.speeds:
        out.field(
            "slower" if speed.is_slower else "speed", _speed(speed), "warning" if speed.is_slower else "dim"
        )
    for change, count in _by_kind(report.changes):
        unsafe = "" if change.safety is Safety.SAFE else " [unsafe]"
        out.field(change.code or "change", change.summary + and_more(count) + unsafe)
    if report.precision:
        _precision(out, report.precision)
    for note in report.notes:
        out.field("note", note)
    out.field("size", _growth(report))
    _trials(out, report.trials)
    if report.remaining.findings:
        out.line()
    check(out, report.remaining)
    if report.failure:
        out.field("result", f"{report.failure}; nothing was written", "error")
    elif report.output:
        out.field("wrote", f"{report.output}, {_proof(report)}", "good")
    elif report.changes:
        out.field("result", f"{_proof(report)}; nothing was written", "good")


def _precision(out: Terminal, precision: Precision) -> None:
    if precision.casts or precision.half_share:
        share = f"{precision.half_share:.1%} of the compute"
        out.field("float16", f"{share}, with {plural(precision.casts, 'Cast')} to and from float32")
    for number, kept in enumerate(precision.kept):
        nodes = listing(map(quote, kept.nodes), limit=3)
        out.field("" if number else "float32", f"for {kept.reason}: {nodes}")


def _by_kind(changes: Sequence[Change]) -> list[tuple[Change, int]]:
    """The first change of each kind, and how many there are."""
    groups: dict[tuple[object, ...], list[Change]] = {}
    for change in changes:
        groups.setdefault((change.code, change.safety, change.kind or change.summary), []).append(change)
    return [(group[0], sum(change.count for change in group)) for group in groups.values()]


def _speed(speed: Speed) -> str:
    title = speed.target.provider.title
    if speed.after is None:
        return f"not measured on {title}: {speed.not_measured}"
    if speed.before is None:
        return f"a run on {title} takes {_duration(speed.after)}; the original does not run there"
    text = f"a run on {title} took {_duration(speed.before)}, and now takes {_duration(speed.after)}"
    return f"{text}; time both in your application before you ship it" if speed.is_slower else text


def _duration(seconds: float) -> str:
    return f"{seconds:.1f} s" if seconds >= 1 else f"{1000 * seconds:.3g} ms"


def _headline(report: FixReport) -> str:
    if count := sum(change.count for change in report.changes):
        return plural(count, "change")
    return "no change" if report.failure else "nothing to fix"


def _growth(report: FixReport) -> str | None:
    sizes = {"the file": report.file_bytes}
    for plan in report.plans:
        sizes["the weights in memory"] = plan.before.weight_bytes, plan.after.weight_bytes
    known = {what: pair for what, pair in sizes.items() if pair}
    is_notable = any(abs(after - before) > max(0.02 * before, 10_000) for before, after in known.values())
    if not is_notable and not any(change.fixer == "dequantize" for change in report.changes):
        return None
    return "; ".join(
        f"{what}: {size(before)} became {size(after)}" for what, (before, after) in known.items()
    )


def split(out: Terminal, report: SplitReport) -> None:
    out.line((f"{report.path}: ", "bold"), plural(len(report.stages), "stage"))
    for number, stage in enumerate(report.stages, 1):
        ep = stage.target.ep
        where = (
            _spread(stage.placement, ep)
            if stage.placement
            else f"{plural(stage.nodes, 'node')} for {provider_of(ep).title}"
        )
        out.field(str(number), f"{stage.model.name}: {where}")
        out.field("", f"{listing(map(quote, stage.inputs))} -> {listing(map(quote, stage.outputs))}")
    _trials(out, report.trials)
    out.field("result", report.failure and f"{report.failure}; nothing was written", "error")
    out.field("wrote", str(report.manifest or ""), "good")


def _trials(out: Terminal, trials: Sequence[Trial]) -> None:
    alike: dict[tuple[str, str, str], list[Trial]] = {}
    for trial in trials:
        level = trial.target.session.opt_level
        setting = (
            "" if trial.status == "not run" else f", optimizations {'off' if level == 'disable' else level}"
        )
        alike.setdefault((trial.status, setting, trial.detail), []).append(trial)
    for (status, setting, detail), group in alike.items():
        targets = describe_targets(trial.target for trial in group)
        name, style = {"passed": ("ran", "dim"), "failed": ("failed", "error")}.get(
            status, (status, "warning")
        )
        out.field(name, f"{targets}{setting}: {detail}", style)


def _proof(report: FixReport) -> str:
    if not (report.changes and report.verified):
        return "unchanged"
    ran = dict.fromkeys(trial.target.provider.title for trial in report.trials if trial.status == "passed")
    return f"verified on {listing(ran)}"
