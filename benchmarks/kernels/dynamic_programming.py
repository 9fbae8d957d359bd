"""Tables filled a row or a stage at a time."""

import numpy as np

from benchmarks.kernel import (
    Array,
    Updated,
    Work,
    array_kernel,
    uniform,
)

STATES = 48


@array_kernel(
    lambda rng, n: (rng.uniform(1, 100, (n, n)),),
    (11, 170, 600),
    lambda n: Work(16 * n * n, 2 * n**3),
)
def floyd_warshall(distance: Updated) -> None:
    for k in range(len(distance)):
        distance[:] = np.minimum(distance, distance[:, k, None] + distance[k])


@array_kernel(
    lambda rng, n: (rng.integers(1, 60, n), rng.integers(1, 1000, n), 10 * n),
    (11, 1000, 6000),
    lambda n: Work(96 * n, 0),
)
def knapsack(weights: Array, values: Array, capacity: int) -> Array:
    best = np.zeros(capacity + 1, np.int64)
    for item in range(len(weights)):
        weight = weights[item]
        best[weight:] = np.maximum(best[weight:], best[:-weight] + values[item])
    return best


@array_kernel(
    lambda rng, n: uniform(rng, (STATES, STATES), (n, STATES)),
    (11, 900, 25_000),
    lambda n: Work(16 * n * STATES, 2 * n * STATES**2),
)
def viterbi(transition: Array, emission: Array) -> tuple[Array, Array]:
    """The best final scores, and each state's best predecessor at each time."""
    score = np.zeros(len(transition))
    came_from = np.empty(emission.shape, np.int64)
    for t in range(len(emission)):
        candidates = score[:, None] + transition
        came_from[t] = candidates.argmax(axis=0)
        score = candidates.max(axis=0) + emission[t]
    return score, came_from


@array_kernel(
    lambda rng, n: (rng.integers(0, 4, n), rng.integers(0, 4, n)),
    (33, 1000, 7000),
    lambda n: Work(24 * n, 0),
)
def common_subsequence(a: Array, b: Array) -> Array:
    """For each prefix of ``b``, the length of the longest subsequence that it shares with ``a``."""
    row = np.zeros(len(b) + 1, np.int64)
    for letter in a:
        row[1:] = np.maximum.accumulate(np.where(b == letter, row[:-1] + 1, row[1:]))
    return row
