"""`compare` as a section of a page, with the error plotted along the graph. It needs no script."""

import math
from collections.abc import Iterable, Sequence
from html import escape

from onnxlint.reporters import comparison
from onnxlint.reports import CompareReport, TensorComparison
from onnxlint.text import percent, printable

_WIDTH, _HEIGHT, _LEFT, _MARGIN = 1100, 300, 80, 14
_LOWEST, _HIGHEST = -8, 1  # powers of ten; the top line is for all that is worse
_MOST_NODES = 25


def section(report: CompareReport) -> str:
    parts = [
        f"<h1>{_text(report.path)}</h1>",
        f'<p class="{"" if report.ok else "bad"}">{_text(comparison.verdict(report))}</p>',
        *(
            f'<p><span class="soft">{name}</span> {_text(line)}</p>'
            for name, line in comparison.details(report)
        ),
    ]
    if report.outputs:
        parts += [
            "<h2>Outputs</h2>",
            _table(comparison.OUTPUT_COLUMNS, map(comparison.output_cells, report.outputs)),
        ]
    if report.tensors:
        legend = (
            "The line is the error so far, and the dots are what each node adds. Point at a dot for its node."
        )
        parts += ["<h2>Error along the graph</h2>", _plot(report), f'<p class="soft">{legend}</p>']
    if ranked := report.ranked[:_MOST_NODES]:
        parts += [
            "<h2>Nodes by the error that they add</h2>",
            _table(comparison.NODE_COLUMNS, map(comparison.node_cells, ranked)),
        ]
    return '<section class="comparison">\n' + "\n".join(parts) + "\n</section>"


def _text(text: str) -> str:
    return escape(printable(text))


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    def row(tag: str, cells: Sequence[str]) -> str:
        return "<tr>" + "".join(f"<{tag}>{_text(cell)}</{tag}>" for cell in cells) + "</tr>"

    return "<table>" + row("th", header) + "".join(row("td", cells) for cells in rows) + "</table>"


def _height(error: float) -> float:
    power = min(max(math.log10(error), _LOWEST), _HIGHEST) if error else _LOWEST
    return round(_MARGIN + (_HIGHEST - power) / (_HIGHEST - _LOWEST) * (_HEIGHT - 2 * _MARGIN), 1)


def _plot(report: CompareReport) -> str:
    step = (_WIDTH - _LEFT - 2 * _MARGIN) / max(len(report.tensors) - 1, 1)
    across = [round(_LEFT + _MARGIN + number * step, 1) for number in range(len(report.tensors))]
    shapes = []
    for power in range(_LOWEST, _HIGHEST + 1):
        y = _height(10.0**power)
        label = {_LOWEST: "none", _HIGHEST: "all"}.get(power) or percent(10.0**power)
        shapes.append(
            f'<path class="grid" d="M{_LEFT} {y}H{_WIDTH}"/><text x="{_LEFT - 8}" y="{y + 4}">{label}</text>'
        )
    points = " ".join(
        f"{x},{_height(tensor.error)}" for x, tensor in zip(across, report.tensors, strict=True)
    )
    shapes.append(f'<polyline points="{points}"/>')
    for x, tensor in zip(across, report.tensors, strict=True):
        if report.first_fault and tensor == report.first_fault.tensor:
            shapes.append(f'<path class="fault" d="M{x} 0V{_HEIGHT}"><title>the first fault</title></path>')
        shapes.append(_dot(x, tensor))
    label = 'role="img" aria-label="The error at each tensor, from the inputs to the outputs"'
    return f'<svg viewBox="0 0 {_WIDTH} {_HEIGHT}" {label}>{"".join(shapes)}</svg>'


def _dot(x: float, tensor: TensorComparison) -> str:
    added, so_far, op_type, node = comparison.node_cells(tensor)
    title = _text(f"{op_type} {node} adds {added}; {so_far} so far")
    return f'<circle cx="{x}" cy="{_height(tensor.added or 0)}" r="3"><title>{title}</title></circle>'
