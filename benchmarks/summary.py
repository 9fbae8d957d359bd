"""pijit against the other runners, by kernel and by suite. A ratio over 1 favours pijit."""

import statistics
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from benchmarks.kernel import Case
from benchmarks.limits import Bound, Limits
from benchmarks.measurement import Measurement
from benchmarks.runners import PEERS

ABSENT = Measurement("unsupported")


@dataclass(frozen=True)
class KernelSummary:
    name: str
    suite: str
    runners: dict[str, Measurement]
    over_numpy: float | None
    exact_over_numpy: float | None
    exact_share: float | None  # of the speed without `exact`
    over_numba: float | None
    over_best_peer: float | None
    best_peer: str | None
    bound_by: Bound | None
    share_of_limit: float | None
    extra_bytes_beyond_numpy: int | None
    peak_bytes_beyond_numpy: int | None
    first_call_share_of_numba: float | None
    first_call_share_of_jax: float | None


@dataclass(frozen=True)
class SuiteSummary:
    """Each figure covers the kernels that have it; ``measured`` says how many pijit got right."""

    name: str
    kernels: int
    measured: int
    native: int
    graph_breaks: int
    geomean_over_numpy: float | None
    worst_over_numpy: float | None
    geomean_exact_over_numpy: float | None
    worst_exact_over_numpy: float | None
    geomean_exact_share: float | None
    geomean_over_numba: float | None
    worst_over_numba: float | None
    geomean_over_best_peer: float | None
    worst_over_best_peer: float | None
    median_share_of_bandwidth: float | None
    worst_share_of_bandwidth: float | None
    most_extra_bytes_beyond_numpy: float | None
    most_peak_bytes_beyond_numpy: float | None
    median_first_call_seconds: float | None
    median_first_call_share_of_numba: float | None
    median_first_call_share_of_jax: float | None


def summarise_kernel(
    case: Case, runners: dict[str, Measurement], limits: Limits | None
) -> KernelSummary:
    numpy, pijit, exact, numba, jax = (
        runners.get(name, ABSENT) for name in ("numpy", "pijit", "pijit-exact", "numba", "jax")
    )
    least_seconds, bound_by = limits.least_time(case.work) if limits and case.work else (None, None)
    peers = {p: seconds for p in PEERS if (seconds := runners.get(p, ABSENT).steady_seconds)}
    best_peer = min(peers, key=peers.__getitem__) if peers else None
    return KernelSummary(
        case.kernel.name,
        case.suite,
        runners,
        over_numpy=_ratio(numpy.steady_seconds, pijit.steady_seconds),
        exact_over_numpy=_ratio(numpy.steady_seconds, exact.steady_seconds),
        exact_share=_ratio(pijit.steady_seconds, exact.steady_seconds),
        over_numba=_ratio(numba.steady_seconds, pijit.steady_seconds),
        over_best_peer=_ratio(min(peers.values(), default=None), pijit.steady_seconds),
        best_peer=best_peer,
        bound_by=bound_by,
        share_of_limit=_ratio(least_seconds, pijit.steady_seconds),
        extra_bytes_beyond_numpy=_excess(pijit.extra_bytes, numpy.extra_bytes),
        peak_bytes_beyond_numpy=_excess(pijit.peak_bytes, numpy.peak_bytes),
        first_call_share_of_numba=_ratio(pijit.first_call_seconds, numba.first_call_seconds),
        first_call_share_of_jax=_ratio(pijit.first_call_seconds, jax.first_call_seconds),
    )


def summarise_suites(kernels: list[KernelSummary]) -> list[SuiteSummary]:
    suites = dict.fromkeys(kernel.suite for kernel in kernels)
    return [_summarise_suite(name, [k for k in kernels if k.suite == name]) for name in suites]


def _summarise_suite(name: str, kernels: list[KernelSummary]) -> SuiteSummary:
    pijit = [kernel.runners.get("pijit", ABSENT) for kernel in kernels]
    geomean = statistics.geometric_mean
    of_bandwidth = [k.share_of_limit for k in kernels if k.bound_by == "memory"]
    return SuiteSummary(
        name,
        kernels=len(kernels),
        measured=sum(measurement.status == "ok" for measurement in pijit),
        native=sum(bool(measurement.native_calls) for measurement in pijit),
        graph_breaks=sum(measurement.graph_breaks or 0 for measurement in pijit),
        geomean_over_numpy=_combine(geomean, (k.over_numpy for k in kernels)),
        worst_over_numpy=_combine(min, (k.over_numpy for k in kernels)),
        geomean_exact_over_numpy=_combine(geomean, (k.exact_over_numpy for k in kernels)),
        worst_exact_over_numpy=_combine(min, (k.exact_over_numpy for k in kernels)),
        geomean_exact_share=_combine(geomean, (k.exact_share for k in kernels)),
        geomean_over_numba=_combine(geomean, (k.over_numba for k in kernels)),
        worst_over_numba=_combine(min, (k.over_numba for k in kernels)),
        geomean_over_best_peer=_combine(geomean, (k.over_best_peer for k in kernels)),
        worst_over_best_peer=_combine(min, (k.over_best_peer for k in kernels)),
        median_share_of_bandwidth=_combine(statistics.median, of_bandwidth),
        worst_share_of_bandwidth=_combine(min, of_bandwidth),
        most_extra_bytes_beyond_numpy=_combine(max, (k.extra_bytes_beyond_numpy for k in kernels)),
        most_peak_bytes_beyond_numpy=_combine(max, (k.peak_bytes_beyond_numpy for k in kernels)),
        median_first_call_seconds=_combine(
            statistics.median, (m.first_call_seconds for m in pijit)
        ),
        median_first_call_share_of_numba=_combine(
            statistics.median, (k.first_call_share_of_numba for k in kernels)
        ),
        median_first_call_share_of_jax=_combine(
            statistics.median, (k.first_call_share_of_jax for k in kernels)
        ),
    )


def _ratio(numerator: float | None, denominator: float | None) -> float | None:
    return numerator / denominator if numerator and denominator else None


def _excess(used: int | None, allowed: int | None) -> int | None:
    return None if used is None or allowed is None else max(0, used - allowed)


def _combine(how: Callable[[list[float]], float], values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return how(known) if known else None
