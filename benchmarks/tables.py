"""The results as text."""

import textwrap

from benchmarks.measurement import Measurement
from benchmarks.summary import GroupSummary, KernelSummary

LEGEND = """\
first call  imports, compilation and one call, with empty disk caches
steady      the lower quartile of repeated calls
peak        the process's peak resident memory, up to the end of the first call
extra       memory that a steady call touches beyond its arguments and result, pools included
"""
MEASUREMENT_ROW = "{:<22}{:<16}{:>11}{:>11}{:>11}{:>11}"
MEASUREMENT_HEADER = MEASUREMENT_ROW.format(
    "kernel", "runner", "first call", "steady", "peak", "extra"
)


def measurement_row(kernel: str, runner: str, measurement: Measurement) -> str:
    if measurement.status != "ok":
        row = MEASUREMENT_ROW.format(kernel, runner, measurement.status.upper(), "", "", "")
        return f"{row.rstrip()}\n{textwrap.indent(measurement.detail, '    ')}"
    return MEASUREMENT_ROW.format(
        kernel,
        runner,
        _duration(measurement.first_call_seconds),
        _duration(measurement.steady_seconds),
        _megabytes(measurement.peak_bytes),
        _megabytes(measurement.extra_bytes),
    )


def kernel_table(kernels: list[KernelSummary]) -> str:
    header = ["pijit", "over numpy", "over numba", "over best peer", "best peer"]
    rows = [[*header, "first call / numba's", "breaks", "native"]]
    for kernel in kernels:
        pijit = kernel.runners["pijit"]
        if pijit.status != "ok":
            rows.append([kernel.name, pijit.status.upper()])
            continue
        rows.append(
            [
                kernel.name,
                *map(_times, (kernel.over_numpy, kernel.over_numba, kernel.over_best_peer)),
                kernel.best_peer or "-",
                _share(kernel.first_call_share_of_numba),
                str(pijit.graph_breaks),
                "yes" if pijit.native_calls else "NO",
            ]
        )
    return _aligned(rows)


def group_table(groups: list[GroupSummary]) -> str:
    rows = [
        ["pijit", *(group.name for group in groups)],
        ["kernels right", *(f"{group.measured} of {group.kernels}" for group in groups)],
        ["kernels native", *(f"{group.native} of {group.kernels}" for group in groups)],
        ["graph breaks", *(str(group.graph_breaks) for group in groups)],
        ["over numpy, geomean", *(_times(group.geomean_over_numpy) for group in groups)],
        ["over numba, geomean", *(_times(group.geomean_over_numba) for group in groups)],
        ["over numba, worst", *(_times(group.worst_over_numba) for group in groups)],
        ["over best peer, geomean", *(_times(group.geomean_over_best_peer) for group in groups)],
        ["over best peer, worst", *(_times(group.worst_over_best_peer) for group in groups)],
        [
            "first call / numba's, median",
            *(_share(group.median_first_call_share_of_numba) for group in groups),
        ],
    ]
    return _aligned(rows)


def _aligned(rows: list[list[str]]) -> str:
    widths = [max(len(row[i]) for row in rows if i < len(row)) for i in range(len(rows[0]))]
    return "\n".join(
        "  ".join([name.ljust(widths[0]), *map(str.rjust, cells, widths[1:])])
        for name, *cells in rows
    )


def _figure(value: float) -> str:
    """Three significant digits, with no exponent."""
    return f"{value:.{0 if value >= 100 else 1 if value >= 10 else 2}f}"


def _duration(seconds: float | None) -> str:
    if seconds is None:
        return "-"
    for unit, size in (("s", 1.0), ("ms", 1e-3), ("us", 1e-6)):
        if seconds >= size:
            return f"{_figure(seconds / size)} {unit}"
    return f"{_figure(seconds / 1e-9)} ns"


def _megabytes(size: int | None) -> str:
    return "-" if size is None else f"{size / 1e6:.0f} MB"


def _times(ratio: float | None) -> str:
    return "-" if ratio is None else f"{_figure(ratio)}x"


def _share(ratio: float | None) -> str:
    return "-" if ratio is None else f"{ratio:.0%}"
