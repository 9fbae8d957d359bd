"""Stencils, and flow solvers with many statements in a step."""

import numpy as np

from benchmarks.kernel import (
    Arguments,
    Array,
    Updated,
    Work,
    array_kernel,
    uniform,
)

STEPS = 6
LEVELS = 32


def two_grids(rng: np.random.Generator, *shape: int) -> Arguments:
    """A random field, a second buffer with the same boundary, and a number of steps."""
    field = rng.random(shape)
    return field, field.copy(), STEPS


@array_kernel(
    lambda rng, n: uniform(rng, (n, n), (n, n)),
    (11, 1200, 4500),
    lambda n: Work(16 * n * n, 5 * n * n),
)
def stencil_sweep(u: Array, out: Updated) -> None:
    out[1:-1, 1:-1] = 0.2 * (
        u[1:-1, 1:-1] + u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:]
    )


@array_kernel(two_grids, (99, 500_000, 6_000_000), lambda n: Work(32 * STEPS * n, 6 * STEPS * n))
def jacobi_1d(a: Updated, b: Updated, steps: int) -> None:
    for _ in range(steps):
        b[1:-1] = (a[:-2] + a[1:-1] + a[2:]) / 3.0
        a[1:-1] = (b[:-2] + b[1:-1] + b[2:]) / 3.0


def laplacian(u: Array) -> Array:
    return u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:] - 4.0 * u[1:-1, 1:-1]


@array_kernel(
    lambda rng, n: (rng.random((n, n)), STEPS),
    (11, 600, 3000),
    lambda n: Work(16 * STEPS * n * n, 7 * STEPS * n * n),
)
def heat_2d(u: Updated, steps: int) -> None:
    for _ in range(steps):
        u[1:-1, 1:-1] += 0.2 * laplacian(u)


def six_neighbours(u: Array) -> Array:
    return (
        u[:-2, 1:-1, 1:-1]
        + u[2:, 1:-1, 1:-1]
        + u[1:-1, :-2, 1:-1]
        + u[1:-1, 2:, 1:-1]
        + u[1:-1, 1:-1, :-2]
        + u[1:-1, 1:-1, 2:]
    )


@array_kernel(
    lambda rng, n: two_grids(rng, n, n, n),
    (7, 60, 170),
    lambda n: Work(32 * STEPS * n**3, 12 * STEPS * n**3),
)
def jacobi_3d(a: Updated, b: Updated, steps: int) -> None:
    for _ in range(steps):
        b[1:-1, 1:-1, 1:-1] = six_neighbours(a) / 6.0
        a[1:-1, 1:-1, 1:-1] = six_neighbours(b) / 6.0


@array_kernel(
    lambda rng, n: (*uniform(rng, (n, n), (n, n - 1), (n - 1, n)), STEPS),
    (11, 520, 2200),
    lambda n: Work(48 * STEPS * n * n, 11 * STEPS * n * n),
)
def maxwell_2d(ez: Updated, hx: Updated, hy: Updated, steps: int) -> None:
    """Transverse magnetic waves on a staggered grid."""
    for _ in range(steps):
        hx -= 0.5 * (ez[:, 1:] - ez[:, :-1])
        hy += 0.5 * (ez[1:] - ez[:-1])
        ez[1:-1, 1:-1] += 0.5 * (hy[1:, 1:-1] - hy[:-1, 1:-1] - hx[1:-1, 1:] + hx[1:-1, :-1])


def periodic_laplacian(u: Array) -> Array:
    return np.roll(u, 1, 0) + np.roll(u, -1, 0) + np.roll(u, 1, 1) + np.roll(u, -1, 1) - 4.0 * u


@array_kernel(
    lambda rng, n: (*uniform(rng, (n, n), (n, n)), STEPS),
    (11, 380, 1700),
    lambda n: Work(32 * STEPS * n * n, 23 * STEPS * n * n),
)
def reaction_diffusion(u: Array, v: Array, steps: int) -> tuple[Array, Array]:
    for _ in range(steps):
        reaction = u * v * v
        u = u + 0.16 * periodic_laplacian(u) - reaction + 0.035 * (1.0 - u)
        v = v + 0.08 * periodic_laplacian(v) + reaction - 0.1 * v
    return u, v


def d_dx(f: Array) -> Array:
    return 0.5 * (f[1:-1, 2:] - f[1:-1, :-2])


def d_dy(f: Array) -> Array:
    return 0.5 * (f[2:, 1:-1] - f[:-2, 1:-1])


@array_kernel(
    lambda rng, n: (*uniform(rng, (n, n), (n, n), (n, n)), 3, 4),
    (11, 260, 1600),
    lambda n: Work(3 * 192 * n * n, 3 * 73 * n * n),
)
def driven_cavity(u: Updated, v: Updated, p: Updated, steps: int, sweeps: int) -> None:
    """Incompressible flow by projection: advect and diffuse, relax the pressure, correct."""
    for _ in range(steps):
        uc, vc = u[1:-1, 1:-1], v[1:-1, 1:-1]
        du = 0.1 * laplacian(u) - uc * d_dx(u) - vc * d_dy(u)
        dv = 0.1 * laplacian(v) - uc * d_dx(v) - vc * d_dy(v)
        u[1:-1, 1:-1] += 0.1 * du
        v[1:-1, 1:-1] += 0.1 * dv
        divergence = d_dx(u) + d_dy(v)
        for _ in range(sweeps):
            p[1:-1, 1:-1] += 0.25 * (laplacian(p) - divergence)
            p[:, 0] = p[:, 1]
            p[:, -1] = p[:, -2]
            p[0] = p[1]
            p[-1] = 0.0
        u[1:-1, 1:-1] -= d_dx(p)
        v[1:-1, 1:-1] -= d_dy(p)
        u[-1] = 1.0


def pond(rng: np.random.Generator, n: int) -> Arguments:
    depth, along_x, along_y = uniform(rng, (n, n), (n, n), (n, n))
    return 1.0 + depth, 0.1 * along_x, 0.1 * along_y, STEPS


def lax_friedrichs(q: Array, flux_x: Array, flux_y: Array) -> Array:
    average = 0.25 * (q[:-2, 1:-1] + q[2:, 1:-1] + q[1:-1, :-2] + q[1:-1, 2:])
    return average - 0.05 * (d_dx(flux_x) + d_dy(flux_y))


@array_kernel(pond, (11, 260, 1400), lambda n: Work(48 * STEPS * n * n, 42 * STEPS * n * n))
def shallow_water(h: Updated, hu: Updated, hv: Updated, steps: int) -> None:
    for _ in range(steps):
        u, v = hu / h, hv / h
        pressure = 4.9 * h * h
        shear = hu * v
        new_h = lax_friedrichs(h, hu, hv)
        new_hu = lax_friedrichs(hu, hu * u + pressure, shear)
        new_hv = lax_friedrichs(hv, shear, hv * v + pressure)
        h[1:-1, 1:-1] = new_h
        hu[1:-1, 1:-1] = new_hu
        hv[1:-1, 1:-1] = new_hv


@array_kernel(
    lambda rng, n: uniform(rng, (n, n, LEVELS)),
    (9, 130, 600),
    lambda n: Work(16 * LEVELS * n * n, 18 * LEVELS * n * n),
)
def limited_hyperdiffusion(q: Array) -> Array:
    """Fourth-order smoothing of each level, without the fluxes that would sharpen it."""
    curvature = laplacian(q)
    flux_x = curvature[1:, 1:-1] - curvature[:-1, 1:-1]
    flux_x = np.where(flux_x * (q[2:-1, 2:-2] - q[1:-2, 2:-2]) < 0.0, flux_x, 0.0)
    flux_y = curvature[1:-1, 1:] - curvature[1:-1, :-1]
    flux_y = np.where(flux_y * (q[2:-2, 2:-1] - q[2:-2, 1:-2]) < 0.0, flux_y, 0.0)
    return q[2:-2, 2:-2] - 0.02 * (flux_x[1:] - flux_x[:-1] + flux_y[:, 1:] - flux_y[:, :-1])
