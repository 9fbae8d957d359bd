"""The kernels whose plain source JAX refuses or would unroll at length, with ``lax`` loops.

An argument that the kernel updates is a mutable reference. JAX needs fixed shapes, so a shrinking
slice becomes a mask over the whole axis.
"""

import jax
import jax.numpy as jnp
from jax import lax

from benchmarks.kernel import Array
from benchmarks.kernels.stencils import d_dx, d_dy, laplacian, lax_friedrichs

Pair = tuple[Array, Array]
INTERIOR = (slice(1, -1), slice(1, -1))


def maxwell_2d(ez: Array, hx: Array, hy: Array, steps: int) -> None:
    def step(_: Array, fields: Array) -> Array:
        e, x, y = fields
        x = x - 0.5 * (e[:, 1:] - e[:, :-1])
        y = y + 0.5 * (e[1:] - e[:-1])
        curl = y[1:, 1:-1] - y[:-1, 1:-1] - x[1:-1, 1:] + x[1:-1, :-1]
        return e + jnp.pad(0.5 * curl, 1), x, y

    ez[...], hx[...], hy[...] = lax.fori_loop(0, steps, step, (ez[...], hx[...], hy[...]))


def heat_2d(u: Array, steps: int) -> None:
    u[...] = lax.fori_loop(0, steps, lambda _, f: f + jnp.pad(0.2 * laplacian(f), 1), u[...])


def driven_cavity(u: Array, v: Array, p: Array, steps: int, sweeps: int) -> None:
    def step(_: Array, fields: Array) -> Array:
        u, v, p = fields
        uc, vc = u[INTERIOR], v[INTERIOR]
        du = 0.1 * laplacian(u) - uc * d_dx(u) - vc * d_dy(u)
        dv = 0.1 * laplacian(v) - uc * d_dx(v) - vc * d_dy(v)
        u, v = u + jnp.pad(0.1 * du, 1), v + jnp.pad(0.1 * dv, 1)
        divergence = d_dx(u) + d_dy(v)

        def relax(_: Array, p: Array) -> Array:
            inner = p[INTERIOR] + 0.25 * (laplacian(p) - divergence)
            return jnp.pad(inner, 1, "edge").at[-1].set(0.0)

        p = lax.fori_loop(0, sweeps, relax, p)
        return (u - jnp.pad(d_dx(p), 1)).at[-1].set(1.0), v - jnp.pad(d_dy(p), 1), p

    u[...], v[...], p[...] = lax.fori_loop(0, steps, step, (u[...], v[...], p[...]))


def shallow_water(h: Array, hu: Array, hv: Array, steps: int) -> None:
    def step(_: Array, fields: Array) -> Array:
        h, hu, hv = fields
        u, v = hu / h, hv / h
        pressure, shear = 4.9 * h * h, hu * v
        return (
            h.at[INTERIOR].set(lax_friedrichs(h, hu, hv)),
            hu.at[INTERIOR].set(lax_friedrichs(hu, hu * u + pressure, shear)),
            hv.at[INTERIOR].set(lax_friedrichs(hv, shear, hv * v + pressure)),
        )

    h[...], hu[...], hv[...] = lax.fori_loop(0, steps, step, (h[...], hu[...], hv[...]))


def recurrence(factor: Array, term: Array, reverse: bool = False) -> Array:
    """``x[i] = factor[i] * x[i - 1] + term[i]`` along the first axis, from zero."""

    def step(last: Array, operands: Pair) -> Pair:
        x = operands[0] * last + operands[1]
        return x, x

    return lax.scan(step, jnp.zeros_like(term[0]), (factor, term), reverse=reverse)[1]


def recursive_blur(image: Array, keep: float) -> None:
    def blur(x: Array) -> Array:
        return recurrence(jnp.full(len(x), keep), ((1.0 - keep) * x).at[0].set(x[0]))

    image[...] = blur(blur(image[...].T).T)


def implicit_diffusion(u: Array, k: Array) -> Array:
    def eliminate(last: Pair, column: Pair) -> tuple[Pair, Pair]:
        (ratio, x), (u, k) = last, column
        pivot = 1.0 + k * (2.0 - ratio)
        new = k / pivot, (u + k * x) / pivot
        return new, new

    _, (ratio, x) = lax.scan(eliminate, (jnp.zeros(len(u)),) * 2, (u.T, k.T))
    return recurrence(ratio, x, reverse=True).T


def upward_radiance(depth: Array, source: Array) -> Array:
    passed = jnp.exp(-depth).at[:, :, 0].set(0.0)
    return recurrence(passed.T, (source * (1.0 - passed)).T).T


def lu_rank_one(a: Array) -> None:
    index = jnp.arange(a.shape[0])

    def eliminate(k: Array, a: Array) -> Array:
        factors = jnp.where(index > k, a[:, k] / a[k, k], 0.0)
        rest = a - jnp.outer(factors, jnp.where(index > k, a[k], 0.0))
        return jnp.where((index[:, None] > k) & (index == k), factors[:, None], rest)

    a[...] = lax.fori_loop(0, len(index) - 1, eliminate, a[...])


def cholesky_columns(a: Array) -> Array:
    def add_column(j: Array, lower: Array) -> Array:
        column = jnp.where(jnp.arange(len(a)) >= j, a[:, j] - lower @ lower[j], 0.0)
        return lower.at[:, j].set(column / jnp.sqrt(column[j]))

    return lax.fori_loop(0, len(a), add_column, jnp.zeros_like(a))


def back_substitution(upper: Array, b: Array) -> Array:
    def solve(x: Array, i: Array) -> tuple[Array, None]:
        return x.at[i].set((b[i] - upper[i] @ x) / upper[i, i]), None

    return lax.scan(solve, jnp.zeros_like(b), jnp.arange(len(b)), reverse=True)[0]


def gram_schmidt(q: Array) -> None:
    index = jnp.arange(q.shape[1])

    def project(k: Array, q: Array) -> Array:
        unit = q[:, k] / jnp.linalg.norm(q[:, k])
        rest = q - jnp.outer(unit, jnp.where(index > k, unit @ q, 0.0))
        return jnp.where(index == k, unit[:, None], rest)

    q[...] = lax.fori_loop(0, len(index), project, q[...])


def rank_two_update(h: Array, s: Array, y: Array, gradient: Array) -> Array:
    h[...] += jnp.outer(s, s) - jnp.outer(y, y)
    return h[...] @ gradient


def chain_of_transitions(transitions: Array) -> Array:
    return lax.scan(lambda total, t: (total @ t, None), jnp.eye(4), transitions)[0]


def convolution_layer(x: Array, weights: Array) -> Array:
    layout = ("NHWC", "HWIO", "NHWC")
    return lax.conv_general_dilated(x, weights, (1, 1), "VALID", dimension_numbers=layout)


def escape_counts(c: Array, limit: int) -> Array:
    def step(_: Array, state: Pair) -> Pair:
        z, counts = state
        inside = z.real**2 + z.imag**2 <= 4.0
        return jnp.where(inside, z * z + c, z), counts + inside

    return lax.fori_loop(0, limit, step, (jnp.zeros_like(c), jnp.zeros(c.shape, int)))[1]


def newton_roots(start: Array, limit: int) -> Array:
    def step(_: Array, state: Pair) -> Pair:
        z, counts = state
        residual = z * z * z - 1.0
        moving = residual.real**2 + residual.imag**2 > 1e-12
        return jnp.where(moving, z - residual / (3.0 * z * z), z), counts + moving

    return lax.fori_loop(0, limit, step, (start, jnp.zeros(start.shape, int)))[1]


def histogram(x: Array, bins: int) -> Array:
    index = jnp.minimum((x * x * bins).astype(int), bins - 1)
    return jnp.zeros(bins, int).at[index].add(x * x <= 1.0)


def group_means(labels: Array, values: Array, groups: int) -> Array:
    return jnp.bincount(labels, values, length=groups) / jnp.bincount(labels, length=groups)


def ring_means(radius: Array, values: Array, rings: int) -> Array:
    def mean(ring: Array) -> Array:
        return values.mean(where=(radius >= ring / rings) & (radius < (ring + 1) / rings))

    return lax.map(mean, jnp.arange(rings))


def sparse_rows_product(starts: Array, columns: Array, values: Array, x: Array) -> Array:
    count = len(starts) - 1
    rows = jnp.repeat(jnp.arange(count), jnp.diff(starts), total_repeat_length=len(values))
    return jax.ops.segment_sum(values * x[columns], rows, count, indices_are_sorted=True)


def floyd_warshall(distance: Array) -> None:
    def through(k: Array, d: Array) -> Array:
        return jnp.minimum(d, d[:, k, None] + d[k])

    distance[...] = lax.fori_loop(0, distance.shape[0], through, distance[...])


def knapsack(weights: Array, values: Array, capacity: int) -> Array:
    def offer(item: Array, best: Array) -> Array:
        taken = jnp.maximum(best, jnp.roll(best, weights[item]) + values[item])
        return jnp.where(jnp.arange(capacity + 1) >= weights[item], taken, best)

    return lax.fori_loop(0, len(weights), offer, jnp.zeros(capacity + 1, int))


def viterbi(transition: Array, emission: Array) -> Array:
    def step(score: Array, emitted: Array) -> Pair:
        candidates = score[:, None] + transition
        return candidates.max(axis=0) + emitted, candidates.argmax(axis=0)

    return lax.scan(step, jnp.zeros(len(transition)), emission)


def common_subsequence(a: Array, b: Array) -> Array:
    def step(i: Array, row: Array) -> Array:
        return jnp.pad(lax.cummax(jnp.where(b == a[i], row[:-1] + 1, row[1:])), (1, 0))

    return lax.fori_loop(0, len(a), step, jnp.zeros(len(b) + 1, int))
