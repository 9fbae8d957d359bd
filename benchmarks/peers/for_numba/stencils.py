import numpy as np
from numba import prange

from benchmarks.kernel import Array


# Each of these is its namesake's element [i, j], which is centred on [i + 1, j + 1].
def laplacian(u: Array, i: int, j: int) -> Array:
    return around(u, i, j) - 4.0 * u[i + 1, j + 1]


def d_dx(f: Array, i: int, j: int) -> Array:
    return 0.5 * (f[i + 1, j + 2] - f[i + 1, j])


def d_dy(f: Array, i: int, j: int) -> Array:
    return 0.5 * (f[i + 2, j + 1] - f[i, j + 1])


def around(u: Array, i: int, j: int) -> Array:
    return u[i, j + 1] + u[i + 2, j + 1] + u[i + 1, j] + u[i + 1, j + 2]


def stencil_sweep(u: Array, out: Array) -> None:
    for i in prange(len(u) - 2):
        above, row, below, target = u[i], u[i + 1], u[i + 2], out[i + 1]
        for j in range(len(row) - 2):
            target[j + 1] = 0.2 * (row[j + 1] + above[j + 1] + below[j + 1] + row[j] + row[j + 2])


def jacobi_1d(a: Array, b: Array, steps: int) -> None:
    for _ in range(steps):
        for i in prange(len(a) - 2):
            b[i + 1] = (a[i] + a[i + 1] + a[i + 2]) / 3.0
        for i in prange(len(a) - 2):
            a[i + 1] = (b[i] + b[i + 1] + b[i + 2]) / 3.0


def heat_2d(u: Array, steps: int) -> None:
    old, new = u, u.copy()
    for _ in range(steps):
        for i in prange(len(u) - 2):
            for j in range(u.shape[1] - 2):
                new[i + 1, j + 1] = old[i + 1, j + 1] + 0.2 * laplacian(old, i, j)
        old, new = new, old
    if steps % 2:
        u[:] = old


def jacobi_3d(a: Array, b: Array, steps: int) -> None:
    for _ in range(2 * steps):
        for i in prange(len(a) - 2):
            below, plane, above, target = a[i], a[i + 1], a[i + 2], b[i + 1]
            for j in range(a.shape[1] - 2):
                for k in range(a.shape[2] - 2):
                    total = below[j + 1, k + 1] + above[j + 1, k + 1] + around(plane, j, k)
                    target[j + 1, k + 1] = total / 6.0
        a, b = b, a


def maxwell_2d(ez: Array, hx: Array, hy: Array, steps: int) -> None:
    rows, columns = ez.shape
    for _ in range(steps):
        for i in prange(rows):
            for j in range(columns - 1):
                hx[i, j] -= 0.5 * (ez[i, j + 1] - ez[i, j])
            if i < rows - 1:
                for j in range(columns):
                    hy[i, j] += 0.5 * (ez[i + 1, j] - ez[i, j])
        for i in prange(rows - 2):
            for j in range(columns - 2):
                curl = hy[i + 1, j + 1] - hy[i, j + 1] - hx[i + 1, j + 1] + hx[i + 1, j]
                ez[i + 1, j + 1] += 0.5 * curl


def wrap_edges(u: Array) -> None:
    u[0], u[-1] = u[-2], u[1]
    u[:, 0], u[:, -1] = u[:, -2], u[:, 1]


def reaction_diffusion(u: Array, v: Array, steps: int) -> tuple[Array, Array]:
    rows, columns = u.shape
    padded = (rows + 2, columns + 2)
    a, b, new_a, new_b = np.empty(padded), np.empty(padded), np.empty(padded), np.empty(padded)
    for i in prange(rows):
        for j in range(columns):
            a[i + 1, j + 1], b[i + 1, j + 1] = u[i, j], v[i, j]
    for _ in range(steps):
        wrap_edges(a)
        wrap_edges(b)
        for i in prange(rows):
            for j in range(columns):
                x, y = a[i + 1, j + 1], b[i + 1, j + 1]
                reaction = x * y * y
                new_a[i + 1, j + 1] = x + 0.16 * laplacian(a, i, j) - reaction + 0.035 * (1.0 - x)
                new_b[i + 1, j + 1] = y + 0.08 * laplacian(b, i, j) + reaction - 0.1 * y
        a, b, new_a, new_b = new_a, new_b, a, b
    return a[1:-1, 1:-1], b[1:-1, 1:-1]


def driven_cavity(u: Array, v: Array, p: Array, steps: int, sweeps: int) -> None:
    rows, columns = u.shape[0] - 2, u.shape[1] - 2
    moved_u, moved_v, divergence = u.copy(), v.copy(), np.empty((rows, columns))
    old, new = p, p.copy()
    for _ in range(steps):
        for i in prange(rows):
            for j in range(columns):
                uc, vc = u[i + 1, j + 1], v[i + 1, j + 1]
                du = 0.1 * laplacian(u, i, j) - uc * d_dx(u, i, j) - vc * d_dy(u, i, j)
                dv = 0.1 * laplacian(v, i, j) - uc * d_dx(v, i, j) - vc * d_dy(v, i, j)
                moved_u[i + 1, j + 1], moved_v[i + 1, j + 1] = uc + 0.1 * du, vc + 0.1 * dv
        for i in prange(rows):
            for j in range(columns):
                divergence[i, j] = d_dx(moved_u, i, j) + d_dy(moved_v, i, j)
        for _ in range(sweeps):
            for i in prange(rows):
                for j in range(columns):
                    new[i + 1, j + 1] = 0.25 * (around(old, i, j) - divergence[i, j])
                new[i + 1, 0], new[i + 1, -1] = new[i + 1, 1], new[i + 1, -2]
            for j in range(columns + 2):
                new[0, j], new[-1, j] = new[1, j], 0.0
            old, new = new, old
        for i in prange(rows):
            for j in range(columns):
                u[i + 1, j + 1] = moved_u[i + 1, j + 1] - d_dx(old, i, j)
                v[i + 1, j + 1] = moved_v[i + 1, j + 1] - d_dy(old, i, j)
        for j in range(columns + 2):
            u[-1, j] = moved_u[-1, j] = 1.0
    if steps * sweeps % 2:
        p[:] = old


def shallow_water(h: Array, hu: Array, hv: Array, steps: int) -> None:
    rows, columns = h.shape
    d, du, dv, new_d, new_du, new_dv = h, hu, hv, h.copy(), hu.copy(), hv.copy()
    flux_x, flux_y, shear = np.empty_like(h), np.empty_like(h), np.empty_like(h)
    for _ in range(steps):
        for i in prange(rows):
            for j in range(columns):
                u, v = du[i, j] / d[i, j], dv[i, j] / d[i, j]
                pressure = 4.9 * d[i, j] * d[i, j]
                flux_x[i, j], flux_y[i, j] = du[i, j] * u + pressure, dv[i, j] * v + pressure
                shear[i, j] = du[i, j] * v
        for i in prange(rows - 2):
            lax_friedrichs_row(new_d, d, du, dv, i)
            lax_friedrichs_row(new_du, du, flux_x, shear, i)
            lax_friedrichs_row(new_dv, dv, shear, flux_y, i)
        d, du, dv, new_d, new_du, new_dv = new_d, new_du, new_dv, d, du, dv
    if steps % 2:
        h[:], hu[:], hv[:] = d, du, dv


def lax_friedrichs_row(new: Array, q: Array, flux_x: Array, flux_y: Array, i: int) -> None:
    for j in range(q.shape[1] - 2):
        outflow = d_dx(flux_x, i, j) + d_dy(flux_y, i, j)
        new[i + 1, j + 1] = 0.25 * around(q, i, j) - 0.05 * outflow


def limited(flux: float, slope: float) -> float:
    return flux if flux * slope < 0.0 else 0.0


def limited_hyperdiffusion(q: Array) -> Array:
    rows, columns, levels = q.shape
    curvature = np.empty((rows - 2, columns - 2, levels))
    for i in prange(rows - 2):
        for j in range(columns - 2):
            for k in range(levels):
                total = q[i, j + 1, k] + q[i + 2, j + 1, k] + q[i + 1, j, k] + q[i + 1, j + 2, k]
                curvature[i, j, k] = total - 4.0 * q[i + 1, j + 1, k]
    out = np.empty((rows - 4, columns - 4, levels))
    for i in prange(rows - 4):
        for j in range(columns - 4):
            for k in range(levels):
                c, x = curvature[i + 1, j + 1, k], q[i + 2, j + 2, k]
                out[i, j, k] = x - 0.02 * (
                    limited(curvature[i + 2, j + 1, k] - c, q[i + 3, j + 2, k] - x)
                    - limited(c - curvature[i, j + 1, k], x - q[i + 1, j + 2, k])
                    + limited(curvature[i + 1, j + 2, k] - c, q[i + 2, j + 3, k] - x)
                    - limited(c - curvature[i + 1, j, k], x - q[i + 2, j + 1, k])
                )
    return out
