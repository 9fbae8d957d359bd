"""Matrix products: a few that are all BLAS, and many that are too small for it."""

import numpy as np

from benchmarks.kernel import (
    Array,
    Work,
    array_kernel,
    uniform,
)


@array_kernel(
    lambda rng, n: uniform(rng, (n, n), (n, n), (n, n)),
    (11, 550, 1600),
    lambda n: Work(32 * n * n, 2 * n**3),
)
def scaled_product(a: Array, b: Array, c: Array) -> Array:
    return 1.5 * (a @ b) + 0.5 * c


@array_kernel(
    lambda rng, n: uniform(rng, (n, n), (n, n)),
    (11, 450, 1400),
    lambda n: Work(24 * n * n, 4 * n**3),
)
def change_of_basis(a: Array, basis: Array) -> Array:
    return basis.T @ a @ basis


@array_kernel(
    lambda rng, n: uniform(rng, (4 * n, n)), (7, 400, 1400), lambda n: Work(40 * n * n, 4 * n**3)
)
def covariance(samples: Array) -> Array:
    centred = samples - samples.mean(axis=0)
    return centred.T @ centred / (len(samples) - 1)


@array_kernel(
    lambda rng, n: uniform(rng, (n, 3, 3), (n, 3, 3)),
    (11, 50_000, 1_500_000),
    lambda n: Work(216 * n, 90 * n),
)
def rotate_tensors(rotation: Array, stress: Array) -> Array:
    return rotation @ stress @ rotation.transpose(0, 2, 1)


@array_kernel(
    lambda rng, n: uniform(rng, (n, 4, 4), (n, 4)),
    (11, 120_000, 2_000_000),
    lambda n: Work(168 * n, 40 * n),
)
def quadratic_forms(matrices: Array, vectors: Array) -> Array:
    return np.einsum("ni,nij,nj->n", vectors, matrices, vectors)


@array_kernel(
    lambda rng, n: (rng.dirichlet(np.ones(4), (n, 4)),),
    (11, 7000, 200_000),
    lambda n: Work(128 * n, 112 * n),
)
def chain_of_transitions(transitions: Array) -> Array:
    total = np.eye(4)
    for transition in transitions:
        total = total @ transition
    return total
