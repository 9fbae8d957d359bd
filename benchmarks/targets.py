"""The array kernels against the project's targets, and the cases that miss them."""

import statistics
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from benchmarks.kernel import SIZES
from benchmarks.summary import ABSENT, KernelSummary
from benchmarks.tables import Rows, duration, megabytes, share, times

# Huge pages blur each array's share of the resident memory.
MEMORY_BLUR = 4e6
MOST_GROWTH = 12

Figure = Callable[[KernelSummary], float | None]


@dataclass(frozen=True)
class Bar:
    """What every kernel's figure should reach."""

    failing: str
    figure: Figure
    show: Callable[[float], str]
    least: float = -float("inf")
    most: float = float("inf")

    def missed_by(self, kernels: list[KernelSummary]) -> list[tuple[float, str]]:
        """The worst comes first."""
        known = ((value, k.name) for k in kernels if (value := self.figure(k)) is not None)
        missed = [(value, name) for value, name in known if not self.least <= value <= self.most]
        return sorted(missed, reverse=self.least < 0)


def _of_bandwidth(kernel: KernelSummary) -> float | None:
    return kernel.share_of_limit if kernel.bound_by == "memory" else None


def _bars(kernels: list[KernelSummary]) -> Iterator[Bar]:
    yield Bar("Below 0.95x NumPy", lambda k: k.over_numpy, times, least=0.95)
    yield Bar("Exact, and below 0.95x NumPy", lambda k: k.exact_over_numpy, times, least=0.95)
    yield Bar("Below 0.8x the best peer", lambda k: k.over_best_peer, times, least=0.8)
    yield Bar("Memory-bound, and below 75% of the bandwidth", _of_bandwidth, share, least=0.75)
    # These kernels have next to no data, so all that they add is the compiler.
    fixed = _known(lambda k: k.peak_bytes_beyond_numpy, _suite(kernels, "overhead"))
    if fixed:
        yield Bar(
            f"Peak memory above NumPy's by more than the fixed cost of {megabytes(max(fixed))}",
            lambda k: k.peak_bytes_beyond_numpy,
            megabytes,
            most=max(fixed) + MEMORY_BLUR,
        )
    yield Bar(
        "A steady call's extra memory above NumPy's",
        lambda k: k.extra_bytes_beyond_numpy,
        megabytes,
        most=MEMORY_BLUR,
    )


def rows(kernels: list[KernelSummary], scaling: dict[str, float]) -> Rows:
    """A row for each target that has a figure, and a column for each size."""
    sizes = {size: own for size in SIZES if (own := _suite(kernels, size))}
    if not sizes:
        return []
    found = [["figure", "target", *sizes]]

    def add(title: str, target: str, figure: Figure, show: Callable[[list[float]], str]) -> None:
        columns = [_known(figure, own) for own in sizes.values()]
        if any(columns):
            found.append([title, target, *(show(values) if values else "-" for values in columns)])

    def geomean(ratios: list[float]) -> str:
        return times(statistics.geometric_mean(ratios))

    def median(show: Callable[[float], str]) -> Callable[[list[float]], str]:
        return lambda values: show(statistics.median(values))

    def count(least: float, most: float) -> Callable[[list[float]], str]:
        return lambda values: f"{sum(not least <= v <= most for v in values)} of {len(values)}"

    def first_call(runner: str) -> Figure:
        return lambda k: k.runners.get(runner, ABSENT).first_call_seconds

    add("Wrong or failed", "none", lambda k: k.runners["pijit"].status != "ok", count(0, 0))
    add("Over NumPy, geomean", "8x", lambda k: k.over_numpy, geomean)
    add(
        "Exact mode's share of that speed",
        "70%",
        lambda k: k.exact_share,
        lambda shares: share(statistics.geometric_mean(shares)),
    )
    add("Over the best peer, geomean", "1.3x", lambda k: k.over_best_peer, geomean)
    add("Share of the bandwidth if memory-bound, median", "75%", _of_bandwidth, median(share))
    for bar in _bars(kernels):
        add(bar.failing, "none", bar.figure, count(bar.least, bar.most))
    for runner in ("pijit", "jax", "numba"):
        add(f"First call of {runner}, median", "-", first_call(runner), median(duration))
    add("First call over JAX's, median", "100%", lambda k: k.first_call_share_of_jax, median(share))
    add(
        "First call over Numba's, median",
        "10%",
        lambda k: k.first_call_share_of_numba,
        median(share),
    )
    if ratios := list(scaling.values()):
        blanks = ["-"] * (len(sizes) - 1)
        title, target = "Time on ten times the data", f"{MOST_GROWTH}x"
        found.append([f"{title}, median", target, *blanks, median(times)(ratios)])
        found.append([f"{title} above {target}", "none", *blanks, count(0, MOST_GROWTH)(ratios)])
    return found


def misses(kernels: list[KernelSummary], scaling: dict[str, float]) -> Iterator[str]:
    """A sentence for each target that some kernels miss, and for the peers' failures."""
    for bar in _bars(kernels):
        for size in SIZES:
            if missed := bar.missed_by(_suite(kernels, size)):
                yield _list(f"{bar.failing}, {size}", [f"`{n}` {bar.show(v)}" for v, n in missed])
    if steep := [f"`{name}` {times(r)}" for name, r in scaling.items() if r > MOST_GROWTH]:
        yield _list(f"Time on ten times the data above {MOST_GROWTH}x", steep)
    if failures := [
        f"{runner} on `{kernel.name}` ({kernel.suite}, {measurement.status})"
        for kernel in kernels
        for runner, measurement in kernel.runners.items()
        if measurement.status not in ("ok", "unsupported")
    ]:
        yield _list("No figure", failures)


def _list(title: str, items: list[str]) -> str:
    return f"{title}: {', '.join(items)}."


def _suite(kernels: list[KernelSummary], name: str) -> list[KernelSummary]:
    return [kernel for kernel in kernels if kernel.suite == name]


def _known(figure: Figure, kernels: list[KernelSummary]) -> list[float]:
    return [value for kernel in kernels if (value := figure(kernel)) is not None]
