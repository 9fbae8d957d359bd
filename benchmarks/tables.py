"""The results as text, and as Markdown."""

import textwrap
from collections.abc import Iterator

from benchmarks.limits import Limits
from benchmarks.measurement import Measurement
from benchmarks.summary import ABSENT, KernelSummary, SuiteSummary, summarise_suites

Rows = list[list[str]]

LEGEND = """\
first call  imports, compilation and one call, in a new process with empty disk caches
steady      the lower quartile of repeated calls
peak        the process's peak resident memory, up to the end of the first call
extra       memory that a steady call touches beyond its arguments and result, pools included
of limit    the time that the kernel's bytes or flops must take, whichever is longer, over pijit's;
            data that stay in cache can pass 100%
exact       pijit with exact=True, whose answers are checked bit for bit
"""
MEASUREMENT_ROW = "{:<32}{:<16}{:>11}{:>11}{:>11}{:>11}"
MEASUREMENT_HEADER = MEASUREMENT_ROW.format(
    "kernel", "runner", "first call", "steady", "peak", "extra"
)


def limits_line(limits: Limits) -> str:
    return (
        f"Limits: {_figure(limits.bytes_per_second / 1e9)} GB/s from memory, "
        f"{_figure(limits.double_flops_per_second / 1e9)} GFLOP/s in double precision, "
        f"{_figure(limits.single_flops_per_second / 1e9)} in single."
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
        duration(measurement.first_call_seconds),
        duration(measurement.steady_seconds),
        megabytes(measurement.peak_bytes),
        megabytes(measurement.extra_bytes),
    )


def all_tables(kernels: list[KernelSummary]) -> Iterator[Rows]:
    """A table for each suite, and one that sums them up."""
    suites = summarise_suites(kernels)
    for suite in suites:
        yield kernel_rows([kernel for kernel in kernels if kernel.suite == suite.name])
    if suites:
        yield suite_rows(suites)


def kernel_rows(kernels: list[KernelSummary]) -> Rows:
    """One suite. A column in which no kernel has a figure is left out."""
    cells = [_kernel_cells(kernel) for kernel in kernels]
    titles = [title for title in cells[0] if any(row[title] != "-" for row in cells)]
    return [titles, *([row[title] for title in titles] for row in cells)]


def _kernel_cells(kernel: KernelSummary) -> dict[str, str]:
    numpy, pijit = kernel.runners.get("numpy", ABSENT), kernel.runners["pijit"]
    return {
        kernel.suite: kernel.name,
        "NumPy": duration(numpy.steady_seconds),
        "pijit": duration(pijit.steady_seconds) if pijit.status == "ok" else pijit.status.upper(),
        "over NumPy": times(kernel.over_numpy),
        "exact, over NumPy": times(kernel.exact_over_numpy),
        "over best peer": times(kernel.over_best_peer),
        "best peer": kernel.best_peer or "-",
        "of limit": share(kernel.share_of_limit),
        "bound by": kernel.bound_by or "-",
        "first call": duration(pijit.first_call_seconds),
        "peak": megabytes(pijit.peak_bytes),
        "NumPy's peak": megabytes(numpy.peak_bytes),
        "breaks": str(pijit.graph_breaks or "-"),
    }


def suite_rows(suites: list[SuiteSummary]) -> Rows:
    columns = [_suite_column(suite) for suite in suites]
    return [[title, *(column[title] for column in columns)] for title in columns[0]]


def _suite_column(suite: SuiteSummary) -> dict[str, str]:
    return {
        "pijit": suite.name,
        "kernels right": f"{suite.measured} of {suite.kernels}",
        "kernels native": f"{suite.native} of {suite.kernels}",
        "graph breaks": str(suite.graph_breaks),
        "over NumPy, geomean": times(suite.geomean_over_numpy),
        "over NumPy, worst": times(suite.worst_over_numpy),
        "exact, over NumPy, geomean": times(suite.geomean_exact_over_numpy),
        "exact, over NumPy, worst": times(suite.worst_exact_over_numpy),
        "exact, share of the speed": share(suite.geomean_exact_share),
        "over Numba, geomean": times(suite.geomean_over_numba),
        "over Numba, worst": times(suite.worst_over_numba),
        "over best peer, geomean": times(suite.geomean_over_best_peer),
        "over best peer, worst": times(suite.worst_over_best_peer),
        "of bandwidth if memory-bound, median": share(suite.median_share_of_bandwidth),
        "of bandwidth if memory-bound, worst": share(suite.worst_share_of_bandwidth),
        "extra memory beyond NumPy's, worst": megabytes(suite.most_extra_bytes_beyond_numpy),
        "peak memory beyond NumPy's, worst": megabytes(suite.most_peak_bytes_beyond_numpy),
        "first call, median": duration(suite.median_first_call_seconds),
        "first call / Numba's, median": share(suite.median_first_call_share_of_numba),
        "first call / JAX's, median": share(suite.median_first_call_share_of_jax),
    }


def markdown(rows: Rows) -> str:
    header, *body = rows
    rule = ["---", *["---:"] * (len(header) - 1)]
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, rule, *body))


def aligned(rows: Rows) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(
        "  ".join([name.ljust(widths[0]), *map(str.rjust, cells, widths[1:])])
        for name, *cells in rows
    )


def _figure(value: float) -> str:
    """Three significant digits, with no exponent."""
    return f"{value:.{0 if value >= 100 else 1 if value >= 10 else 2}f}"


def duration(seconds: float | None) -> str:
    if seconds is None:
        return "-"
    for unit, size in (("s", 1.0), ("ms", 1e-3), ("us", 1e-6)):
        if seconds >= size:
            return f"{_figure(seconds / size)} {unit}"
    return f"{_figure(seconds / 1e-9)} ns"


def megabytes(size: float | None) -> str:
    return "-" if size is None else f"{size / 1e6:.0f} MB"


def times(ratio: float | None) -> str:
    return "-" if ratio is None else f"{_figure(ratio)}x"


def share(ratio: float | None) -> str:
    return "-" if ratio is None else f"{ratio:.0%}"
