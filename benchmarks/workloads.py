"""NumPy code as it is written beside SciPy, pandas, tqdm and logging."""

import heapq
import io
import logging
import math
import sys
import tempfile
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import scipy.fft
import scipy.integrate
import scipy.linalg
import scipy.ndimage
import scipy.sparse
import scipy.special
import scipy.stats
from tqdm import trange

from benchmarks import speedups
from benchmarks.kernel import Arguments, Array, Function, uniform
from benchmarks.speedups import Workload

WORKLOADS: list[Workload] = []
STEPS = 3000
log = logging.getLogger(__name__)


def workload(
    make_inputs: Callable[[np.random.Generator], Arguments], suffix: str = "", **how: Any
) -> Callable[[Function], Function]:
    def declare(function: Function) -> Function:
        WORKLOADS.append(Workload(function.__name__ + suffix, function, make_inputs, **how))
        return function

    return declare


# A time loop


@workload(lambda rng: uniform(rng, 200))
def time_loop(u: Array) -> Array:
    u = u.copy()
    for _ in range(STEPS):
        u[1:-1] += 0.1 * (u[2:] - 2 * u[1:-1] + u[:-2])
    return u


@workload(lambda rng: uniform(rng, 200))
def time_loop_with_a_bar(u: Array) -> Array:
    u = u.copy()
    for _ in trange(STEPS, file=io.StringIO()):
        u[1:-1] += 0.1 * (u[2:] - 2 * u[1:-1] + u[:-2])
    return u


@workload(lambda rng: uniform(rng, 200))
def time_loop_with_a_logger(u: Array) -> Array:
    u = u.copy()
    for step in range(STEPS):
        u[1:-1] += 0.1 * (u[2:] - 2 * u[1:-1] + u[:-2])
        log.debug("step %d", step)
    return u


# SciPy's twins of NumPy's functions, and some of its own


@workload(lambda rng: (scipy.linalg.solve, rng.random((800, 4))), ", SciPy's solve")
@workload(lambda rng: (np.linalg.solve, rng.random((800, 4))), ", NumPy's solve")
def tracking(solve: Function, readings: Array) -> Array:
    move, noise = 0.9 * np.eye(4) + 0.01, 0.1 * np.eye(4)
    state, spread = np.zeros(4), np.eye(4)
    for reading in readings:
        state, spread = move @ state, move @ spread @ move.T + noise
        gain = solve(spread + noise, spread).T
        state, spread = state + gain @ (reading - state), spread - gain @ spread
    return state


@workload(lambda rng: (scipy.fft, *uniform(rng, 256, 256)), ", SciPy's FFT")
@workload(lambda rng: (np.fft, *uniform(rng, 256, 256)), ", NumPy's FFT")
def split_step(fft: Any, start: Array, angles: Array) -> Array:
    wave, phase = start + 0j, np.exp(1j * angles)
    for _ in range(800):
        wave = fft.ifft(phase * fft.fft(wave))
        wave = wave * np.exp(0.001j * np.abs(wave) ** 2)
    return wave


@workload(lambda rng: uniform(rng, (300, 6), (6, 6)))
def forward_with_logsumexp(evidence: Array, moves: Array) -> Array:
    belief = np.zeros(6)
    for row in evidence:
        belief = scipy.special.logsumexp(belief[:, None] + moves, axis=0) + row
    return belief


@workload(lambda rng: uniform(rng, 100, 300))
def likelihood_with_norm(data: Array, means: Array) -> Array:
    return np.array([np.log(scipy.stats.norm.pdf(data, mean, 1.5)).sum() for mean in means])


@workload(lambda rng: (scipy.sparse.csr_array(rng.random((200, 200)) > 0.97) / 9, rng.random(200)))
def ranks_with_a_sparse_product(links: Any, ranks: Array) -> Array:
    for _ in range(1500):
        ranks = 0.85 * (links @ ranks) + 0.15 * ranks.mean()
        ranks = ranks / np.abs(ranks).sum()
    return ranks


@workload(lambda rng: uniform(rng, (24, 24)))
def growth_with_ndimage(u: Array) -> Array:
    for _ in range(600):
        u = u + 0.1 * scipy.ndimage.laplace(u) + 0.05 * u * (1 - u) * (u - 0.3)
    return u


# Callbacks: the decorated function is the one that the library calls


def areas(function: Function) -> Function:
    return lambda waves: [scipy.integrate.quad(function, 0, 8, args=(k,))[0] for k in waves]


@workload(lambda rng: (np.linspace(0, 10, 40).tolist(),), use=areas)
def callback_of_quad(x: float, k: float) -> Any:
    return np.exp(-x * x) * np.cos(k * x) / (1 + x**2)


@workload(
    lambda rng: ([0.9, 0.1, 0.0], np.linspace(0, 60, 601)),
    use=lambda f: lambda *problem: scipy.integrate.odeint(f, *problem).round(5),
)
def callback_of_odeint(y: Array, t: float) -> Array:
    s, i, r = y
    new = 4.0 * (1 + 0.3 * np.cos(2 * np.pi * t)) * s * i
    return np.array([0.2 - new - 0.2 * s, new - 1.2 * i, i - 0.2 * r])


@workload(
    lambda rng: ((0, 10), [1.0, 1.0, 1.0]),
    use=lambda f: lambda *problem: scipy.integrate.solve_ivp(f, *problem).y,
)
def callback_of_solve_ivp(t: float, y: Array) -> Any:
    return [10 * (y[1] - y[0]), y[0] * (28 - y[2]) - y[1], y[0] * y[1] - 8 / 3 * y[2]]


@workload(lambda rng: uniform(rng, 10_000), ", vectorize", use=np.vectorize)
@workload(
    lambda rng: (pd.Series(rng.random(10_000)),), ", apply", use=lambda f: lambda s: s.apply(f)
)
def callback_of_a_column(x: float) -> float:
    t = 1 / (1 + 0.3275911 * abs(x))
    series = t * (0.254829592 + t * (-0.284496736 + t * (1.421413741 - t * 1.453152027)))
    return 1 - series * math.exp(-x * x)


# Kinds of array


def mapped(rng: np.random.Generator) -> Arguments:
    with tempfile.TemporaryFile() as file:
        numbers = np.memmap(file, float, "w+", shape=50_000)
    numbers[:] = rng.random(len(numbers))
    return (numbers,)


@workload(lambda rng: (rng.random(50_000).astype(np.float16),), ", float16")
@workload(lambda rng: (pd.Series(rng.random(50_000)),), ", Series")
@workload(mapped, ", memmap")
def smoothing(values: Any) -> Any:
    level = 0.0
    for value in values:
        level = 0.9 * level + value
    return level


@workload(mapped, ", memmap")
def formula(a: Array) -> Array:
    return 2 * np.arcsin(np.sqrt(np.sin(a / 2) ** 2 * np.cos(a)))


@workload(lambda rng: (pd.DataFrame(rng.random((20_000, 2)), columns=["price", "volume"]),))
def turnover_by_itertuples(table: Any) -> float:
    total = 0.0
    for row in table.itertuples():
        total = 0.99 * total + row.price * row.volume
    return total


@workload(lambda rng: (np.rec.fromarrays(uniform(rng, 20_000, 20_000)).view(np.ndarray),))
def turnover_by_records(records: Array) -> Any:
    total = 0.0
    for i in range(len(records)):
        total = 0.99 * total + records[i]["f0"] * records[i]["f1"]
    return total


@workload(lambda rng: (rng.integers(1, 90, 10_000).cumsum().astype("datetime64[s]"),))
def sessions_by_datetime(times: Array) -> int:
    count, pause = 1, np.timedelta64(60, "s")
    for i in range(1, len(times)):
        if times[i] - times[i - 1] > pause:
            count += 1
    return count


# Lists


@workload(lambda rng: uniform(rng, (5, 5)))
def lists_given_to_numpy(links: Array) -> Array:
    table = np.zeros((300, 5))
    for t in range(1, 300):
        for j in range(5):
            scores = [table[t - 1, i] + links[i, j] for i in range(5)]
            top = np.max(scores)
            table[t, j] = top + np.log(np.sum(np.exp(scores - top)))
    return table[-1]


@workload(lambda rng: uniform(rng, 30_000))
def list_appended_to(noise: Array) -> Array:
    path, x = [], 0.0
    for kick in noise:
        x = 0.95 * x + kick
        path.append(x)
    return np.array(path)


@workload(lambda rng: (rng.random((150, 150)).tolist(),))
def lists_of_lists(costs: list[list[float]]) -> float:
    best = [row[:] for row in costs]
    for i in range(1, len(best)):
        for j in range(1, len(best)):
            best[i][j] += min(best[i - 1][j], best[i][j - 1])
    return best[-1][-1]


@workload(lambda rng: tuple(rng.integers(0, 4, (2, 200)).tolist()))
def table_of_integers(one: list[int], other: list[int]) -> int:
    common = [[0] * (len(other) + 1) for _ in range(len(one) + 1)]
    for i, a in enumerate(one):
        for j, b in enumerate(other):
            longer = max(common[i][j + 1], common[i + 1][j])
            common[i + 1][j + 1] = common[i][j] + 1 if a == b else longer
    return common[-1][-1]


@workload(lambda rng: (rng.random(300).tolist(),))
def comprehensions_in_a_time_loop(ring: list[float]) -> list[float]:
    for _ in range(100):
        ring = [0.5 * x + 0.25 * (ring[i - 1] + ring[i - 299]) for i, x in enumerate(ring)]
    return ring


class Bead:
    def __init__(self, place: float) -> None:
        self.place, self.speed = place, 0.0

    def pull(self, other: "Bead") -> None:
        self.speed += 1e-3 * (other.place - self.place)


@workload(lambda rng: (rng.random(50).tolist(),))
def list_of_instances(places: list[float]) -> list[float]:
    beads = [Bead(place) for place in places]
    for _ in range(20):
        for bead in beads:
            for other in beads:
                bead.pull(other)
        for bead in beads:
            bead.place += bead.speed
    return [bead.place for bead in beads]


@workload(lambda rng: (rng.integers(0, 500, 30_000).tolist(),))
def counts_in_a_dict(labels: list[int]) -> int:
    counts: dict[int, int] = {}
    for label in labels:
        counts[label] = counts.get(label, 0) + 1
    return max(counts.values())


@workload(lambda rng: uniform(rng, 10_000))
def events_in_a_heap(waits: Array) -> Any:
    heap = [(0.0, server) for server in range(16)]
    for wait in waits:
        free, server = heapq.heappop(heap)
        heapq.heappush(heap, (free + float(wait), server))
    return heap[0]


def main(argv: list[str] | None = None) -> int:
    return speedups.run(WORKLOADS, 0.3, argv)


if __name__ == "__main__":
    sys.exit(main())
