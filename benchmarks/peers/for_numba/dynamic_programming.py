import numpy as np
from numba import prange

from benchmarks.kernel import Array


def floyd_warshall(distance: Array) -> None:
    for k in range(len(distance)):
        onward = distance[k].copy()
        for i in prange(len(distance)):
            row, first_leg = distance[i], distance[i, k]
            for j in range(len(row)):
                row[j] = min(row[j], first_leg + onward[j])


def knapsack(weights: Array, values: Array, capacity: int) -> Array:
    best, new = np.zeros(capacity + 1, np.int64), np.zeros(capacity + 1, np.int64)
    for item in range(len(weights)):
        weight, value = weights[item], values[item]
        for j in range(min(weight, len(best))):
            new[j] = best[j]
        without, target = best[weight:], new[weight:]
        for j in prange(len(target)):
            target[j] = max(without[j], best[j] + value)
        best, new = new, best
    return best


def viterbi(transition: Array, emission: Array) -> tuple[Array, Array]:
    states = len(transition)
    score, best = np.zeros(states), np.empty(states)
    came_from = np.zeros(emission.shape, np.int64)
    for t in range(len(emission)):
        for j in range(states):
            best[j] = score[0] + transition[0, j]
        for i in range(1, states):
            for j in range(states):
                candidate = score[i] + transition[i, j]
                came_from[t, j] = i if candidate > best[j] else came_from[t, j]
                best[j] = max(best[j], candidate)
        for j in range(states):
            score[j] = best[j] + emission[t, j]
    return score, came_from


def common_subsequence(a: Array, b: Array) -> Array:
    row = np.zeros(len(b) + 1, np.int64)
    for letter in a:
        diagonal = longest = 0
        for j in range(len(b)):
            above = row[j + 1]
            longest = max(longest, above, diagonal + (b[j] == letter))
            row[j + 1], diagonal = longest, above
    return row
