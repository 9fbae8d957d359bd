"""pijit against the other runners, by kernel and by group. A ratio over 1 favours pijit."""

import statistics
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from benchmarks.measurement import Measurement
from benchmarks.runners import PEERS

ABSENT = Measurement("unsupported")


@dataclass(frozen=True)
class KernelSummary:
    name: str
    group: str
    runners: dict[str, Measurement]
    over_numpy: float | None
    over_numba: float | None
    over_best_peer: float | None
    best_peer: str | None
    first_call_share_of_numba: float | None


@dataclass(frozen=True)
class GroupSummary:
    """Each figure covers the kernels that have it; ``measured`` says how many pijit got right."""

    name: str
    kernels: int
    measured: int
    native: int
    graph_breaks: int
    geomean_over_numpy: float | None
    geomean_over_numba: float | None
    worst_over_numba: float | None
    geomean_over_best_peer: float | None
    worst_over_best_peer: float | None
    median_first_call_share_of_numba: float | None


def summarise_kernel(name: str, group: str, runners: dict[str, Measurement]) -> KernelSummary:
    numpy, pijit, numba = (runners.get(runner, ABSENT) for runner in ("numpy", "pijit", "numba"))
    peers = {p: seconds for p in PEERS if (seconds := runners.get(p, ABSENT).steady_seconds)}
    best_peer = min(peers, key=peers.__getitem__) if peers else None
    return KernelSummary(
        name,
        group,
        runners,
        over_numpy=_ratio(numpy.steady_seconds, pijit.steady_seconds),
        over_numba=_ratio(numba.steady_seconds, pijit.steady_seconds),
        over_best_peer=_ratio(min(peers.values(), default=None), pijit.steady_seconds),
        best_peer=best_peer,
        first_call_share_of_numba=_ratio(pijit.first_call_seconds, numba.first_call_seconds),
    )


def summarise_groups(kernels: list[KernelSummary]) -> list[GroupSummary]:
    groups = dict.fromkeys(kernel.group for kernel in kernels)
    return [_summarise_group(name, [k for k in kernels if k.group == name]) for name in groups]


def _summarise_group(name: str, kernels: list[KernelSummary]) -> GroupSummary:
    pijit = [kernel.runners.get("pijit", ABSENT) for kernel in kernels]
    geomean = statistics.geometric_mean
    return GroupSummary(
        name,
        kernels=len(kernels),
        measured=sum(measurement.status == "ok" for measurement in pijit),
        native=sum(bool(measurement.native_calls) for measurement in pijit),
        graph_breaks=sum(measurement.graph_breaks or 0 for measurement in pijit),
        geomean_over_numpy=_combine(geomean, (k.over_numpy for k in kernels)),
        geomean_over_numba=_combine(geomean, (k.over_numba for k in kernels)),
        worst_over_numba=_combine(min, (k.over_numba for k in kernels)),
        geomean_over_best_peer=_combine(geomean, (k.over_best_peer for k in kernels)),
        worst_over_best_peer=_combine(min, (k.over_best_peer for k in kernels)),
        median_first_call_share_of_numba=_combine(
            statistics.median, (k.first_call_share_of_numba for k in kernels)
        ),
    )


def _ratio(numerator: float | None, denominator: float | None) -> float | None:
    return numerator / denominator if numerator and denominator else None


def _combine(how: Callable[[list[float]], float], values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return how(known) if known else None
