"""The results as text."""

import textwrap

from benchmarks.limits import Limits
from benchmarks.measurement import Measurement
from benchmarks.summary import KernelSummary, SuiteSummary

LEGEND = """\
first call  imports, compilation and one call, with empty disk caches
steady      the lower quartile of repeated calls
peak        the process's peak resident memory, up to the end of the first call
extra       memory that a steady call touches beyond its arguments and result, pools included
of limit    the time that the kernel's bytes or flops must take, whichever is longer, over pijit's;
            data that stay in cache can pass 100%
"""
MEASUREMENT_ROW = "{:<32}{:<16}{:>11}{:>11}{:>11}{:>11}"
MEASUREMENT_HEADER = MEASUREMENT_ROW.format(
    "kernel", "runner", "first call", "steady", "peak", "extra"
)


def limits_line(limits: Limits) -> str:
    return (
        f"limits: {_figure(limits.bytes_per_second / 1e9)} GB/s from memory, "
        f"{_figure(limits.double_flops_per_second / 1e9)} GFLOP/s in double precision, "
        f"{_figure(limits.single_flops_per_second / 1e9)} in single"
    )


def measurement_row(kernel: str, runner: str, measurement: Measurement) -> str:
    if measurement.status == "unsupported":
        return (
            MEASUREMENT_ROW.format(kernel, runner, "-", "-", "-", "-") + f"  {measurement.detail}"
        )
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
    rows = [[*header, "of limit", "bound by", "first call / numba's", "breaks", "native"]]
    for kernel in kernels:
        pijit = kernel.runners["pijit"]
        if pijit.status != "ok":
            rows.append([kernel.label, pijit.status.upper()])
            continue
        rows.append(
            [
                kernel.label,
                *map(_times, (kernel.over_numpy, kernel.over_numba, kernel.over_best_peer)),
                kernel.best_peer or "-",
                _share(kernel.share_of_limit),
                kernel.bound_by or "-",
                _share(kernel.first_call_share_of_numba),
                str(pijit.graph_breaks),
                "yes" if pijit.native_calls else "NO",
            ]
        )
    return _aligned(rows)


def suite_table(suites: list[SuiteSummary]) -> str:
    columns = [_suite_column(suite) for suite in suites]
    return _aligned([[title, *(column[title] for column in columns)] for title in columns[0]])


def _suite_column(suite: SuiteSummary) -> dict[str, str]:
    return {
        "pijit": suite.name,
        "kernels right": f"{suite.measured} of {suite.kernels}",
        "kernels native": f"{suite.native} of {suite.kernels}",
        "graph breaks": str(suite.graph_breaks),
        "over numpy, geomean": _times(suite.geomean_over_numpy),
        "over numpy, worst": _times(suite.worst_over_numpy),
        "over numba, geomean": _times(suite.geomean_over_numba),
        "over numba, worst": _times(suite.worst_over_numba),
        "over best peer, geomean": _times(suite.geomean_over_best_peer),
        "over best peer, worst": _times(suite.worst_over_best_peer),
        "of bandwidth if memory-bound, median": _share(suite.median_share_of_bandwidth),
        "of bandwidth if memory-bound, worst": _share(suite.worst_share_of_bandwidth),
        "extra memory beyond numpy's, worst": _megabytes(suite.most_extra_bytes_beyond_numpy),
        "first call / numba's, median": _share(suite.median_first_call_share_of_numba),
        "first call / jax's, median": _share(suite.median_first_call_share_of_jax),
    }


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


def _megabytes(size: float | None) -> str:
    return "-" if size is None else f"{size / 1e6:.0f} MB"


def _times(ratio: float | None) -> str:
    return "-" if ratio is None else f"{_figure(ratio)}x"


def _share(ratio: float | None) -> str:
    return "-" if ratio is None else f"{ratio:.0%}"
