"""The report of `compare`, for people."""

import math

from onnxlint.reporters.terminal import Piece, Terminal
from onnxlint.reports import CompareReport, OutputComparison, TensorComparison
from onnxlint.text import percent, plural, quote

OUTPUT_COLUMNS = ("output", "off by", "largest difference", "cosine", "SQNR", "top-1")
NODE_COLUMNS = ("adds", "error so far", "op", "node")
_MOST_OUTPUTS = 12
_MOST_NODES = 8


def text(out: Terminal, report: CompareReport) -> None:
    out.line((f"{report.path}: ", "bold"), (verdict(report), "good" if report.ok else "error"))
    for name, line in details(report):
        out.field(name, line)
    shown = sorted(report.outputs, key=lambda output: -output.error)[:_MOST_OUTPUTS]
    rows: list[list[Piece]] = [[(word, "dim") for word in OUTPUT_COLUMNS]]
    for output in (output for output in report.outputs if output in shown):
        name, error, *others = output_cells(output)
        rows.append([name, (error, "" if output.agrees else "error"), *others])
    if shown:
        out.line()
        out.table(rows)
    if len(report.outputs) > len(shown):
        out.line(f"  and {plural(len(report.outputs) - len(shown), 'output')} that are off by less")
    if not report.ok and (ranked := report.ranked[:_MOST_NODES]):
        out.line()
        out.table([[(word, "dim") for word in NODE_COLUMNS], *map(node_cells, ranked)])
    out.line()


def verdict(report: CompareReport) -> str:
    if report.failure:
        return f"does not run: {report.failure}"
    if report.ok:
        return f"agrees with {report.reference} within {percent(report.tolerance)}"
    return f"differs from {report.reference} by more than {percent(report.tolerance)}"


def details(report: CompareReport) -> list[tuple[str, str]]:
    """The lines under the verdict, each with its heading."""
    how = f"{report.ran_on}"
    if report.is_simulated:
        how = f"{report.target}; simulated on the CPU, with every float16 tensor rounded"
    inputs = plural(report.samples, "sample")
    if not report.has_real_inputs:
        inputs = f"{plural(report.samples, 'made-up sample')}; give real ones with --inputs"
    elif report.samples > 1 and not report.ok and not report.failure:
        inputs += f", of which number {report.worst_sample + 1} is the worst"
    lines = [("target", how), ("inputs", inputs)]
    if fault := report.first_fault:
        node = f"{fault.tensor.op_type} {quote(fault.tensor.node)}"
        if fault.is_sudden:
            lines += [("fault", f"{node} is the first node at fault"), ("because", fault.because)]
        else:
            lines.append(
                ("fault", f"the error builds up over many nodes, and passes the tolerance at {node}")
            )
    lines += [("outputs", output.mismatch) for output in report.outputs if output.mismatch][:1]
    return lines + [("note", note) for note in report.notes]


def output_cells(output: OutputComparison) -> list[str]:
    def shown(number: float | None, form: str) -> str:
        return "-" if number is None else form.format(number)

    return [
        quote(output.name),
        share(output.error),
        shown(output.largest_difference, "{:.3g}"),
        shown(output.cosine, "{:.6f}"),
        "no noise" if output.sqnr == math.inf else shown(output.sqnr, "{:.1f} dB"),
        shown(output.top1, "{:.1%}"),
    ]


def node_cells(tensor: TensorComparison) -> list[str]:
    return [share(tensor.added or 0), share(tensor.error), tensor.op_type, quote(tensor.node)]


def share(error: float) -> str:
    return percent(error) if math.isfinite(error) else "all"
