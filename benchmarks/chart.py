"""The array kernels as an SVG chart: speed over NumPy, of pijit and of each kernel's best peer."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from html import escape

from benchmarks.kernel import SIZES
from benchmarks.summary import KernelSummary, summarise_suites

LABELS_WIDTH, PANEL_WIDTH, GAP, TOP, ROW_HEIGHT = 170, 320, 30, 78, 14
STYLE = """
text { font: 11px sans-serif; fill: #24292f }
.heading { font-weight: bold }
line { stroke: #d8dee4 }
.numpy { stroke: #57606a }
.gap { stroke: #8c959f }
.pijit { fill: #0969da }
.peer { fill: white; stroke: #bc4c00; stroke-width: 1.5 }
"""


@dataclass(frozen=True)
class Axis:
    """A logarithmic scale across one panel, from and to a power of two."""

    left: float
    powers: range

    def x(self, ratio: float) -> float:
        share = (math.log2(ratio) - self.powers[0]) / (len(self.powers) - 1)
        return round(self.left + share * PANEL_WIDTH, 1)


def draw(results: list[KernelSummary], machine: str) -> str:
    """A panel for each size, and a row for each kernel, the greatest gain first."""
    results = [result for result in results if result.suite in SIZES]
    sizes = list(dict.fromkeys(result.suite for result in results))
    ranked = sorted(results, key=lambda r: (r.suite != sizes[-1], -(r.over_numpy or 0)))
    names = dict.fromkeys(result.name for result in ranked)
    rows = {name: TOP + (index + 1) * ROW_HEIGHT for index, name in enumerate(names)}
    logs = [math.log2(ratio) for result in results for ratio in _speeds(result).values()]
    powers = range(math.floor(min([0, *logs])), math.ceil(max([1, *logs])) + 1)
    width = LABELS_WIDTH + len(sizes) * (PANEL_WIDTH + GAP)
    height = TOP + (len(rows) + 2) * ROW_HEIGHT
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}"'
        f' viewBox="0 0 {width} {height}">',
        f'<style>{STYLE}</style><rect width="100%" height="100%" fill="white"/>',
        _text(10, 12, f"Speed over NumPy ({machine})", "start", "heading"),
        _dot(14, 30, "pijit") + _text(24, 30, "pijit, on the NumPy source", "start"),
        _dot(194, 30, "peer") + _text(204, 30, "the best peer, on its own source", "start"),
        *(_text(LABELS_WIDTH - 12, y, name, "end") for name, y in rows.items()),
    ]
    for index, size in enumerate(sizes):
        axis = Axis(LABELS_WIDTH + index * (PANEL_WIDTH + GAP), powers)
        parts += _panel([result for result in results if result.suite == size], axis, rows)
    return "\n".join([*parts, "</svg>\n"])


def _panel(results: list[KernelSummary], axis: Axis, rows: dict[str, int]) -> Iterator[str]:
    (suite,) = summarise_suites(results)
    means = {"NumPy": suite.geomean_over_numpy, "best peer": suite.geomean_over_best_peer}
    heading = ", ".join(f"{mean:.2f}x {name}" for name, mean in means.items() if mean)
    yield _text(axis.left, TOP - 24, f"{suite.name}: geomean {heading}", "start", "heading")
    bottom = max(rows.values()) + ROW_HEIGHT / 2
    for power in axis.powers:
        x = axis.x(2.0**power)
        yield _line(x, TOP + 4, x, bottom, "grid" if power else "numpy")
        yield _text(x, TOP - 4, f"{2**power}x" if power >= 0 else f"1/{2**-power}", "middle")
    for result in results:
        y = rows[result.name]
        places = {kind: axis.x(ratio) for kind, ratio in _speeds(result).items()}
        if not places:
            yield _text(axis.left + 4, y, "no result", "start")
            continue
        yield _line(min(places.values()), y, max(places.values()), y, "gap")
        yield from (_dot(x, y, kind) for kind, x in places.items())


def _speeds(result: KernelSummary) -> dict[str, float]:
    """Over NumPy's, in the order of drawing."""
    if not result.over_numpy:
        return {}
    if not result.over_best_peer:
        return {"pijit": result.over_numpy}
    return {"peer": result.over_numpy / result.over_best_peer, "pijit": result.over_numpy}


def _text(x: float, y: float, text: str, anchor: str, kind: str = "label") -> str:
    return f'<text class="{kind}" x="{x}" y="{y + 4}" text-anchor="{anchor}">{escape(text)}</text>'


def _line(x1: float, y1: float, x2: float, y2: float, kind: str) -> str:
    return f'<line class="{kind}" x1="{x1}" y1="{y1}" x2="{x2}" y2="{y2}"/>'


def _dot(x: float, y: float, kind: str) -> str:
    return f'<circle class="{kind}" cx="{x}" cy="{y}" r="4"/>'
