"""A dam break over a bumpy bed: 2D shallow water, finite volumes with limited slopes and Rusanov fluxes."""

from enum import Enum
from typing import NamedTuple

import numpy as np

GRAVITY = 9.81


class Boundary(Enum):
    WALL = 1
    OPEN = 2


class Grid(NamedTuple):
    nx: int
    ny: int
    dx: float
    east: Boundary


def minmod(a, b):
    return np.where(a * b > 0, np.sign(a) * np.minimum(np.abs(a), np.abs(b)), 0.0)


def fill_ghosts(q, grid):
    q[:, :2] = q[:, 3:1:-1]
    q[1, :2] *= -1
    q[:, -2:] = q[:, -3:-5:-1]
    if grid.east is Boundary.WALL:
        q[1, -2:] *= -1
    q[:, :, :2] = q[:, :, 3:1:-1]
    q[:, :, -2:] = q[:, :, -3:-5:-1]
    q[2, :, :2] *= -1
    q[2, :, -2:] *= -1


def physical_flux(h, normal, tangent):
    u = normal / h
    return (normal, normal * u + 0.5 * GRAVITY * h**2, tangent * u), np.abs(u) + np.sqrt(GRAVITY * h)


def face_fluxes(*fields):
    """Fluxes across the faces of the first axis."""
    left, right = [], []
    for f in fields:
        slope = minmod(f[1:-1] - f[:-2], f[2:] - f[1:-1])
        left.append((f[1:-1] + 0.5 * slope)[:-1, 2:-2])
        right.append((f[1:-1] - 0.5 * slope)[1:, 2:-2])
    (f_left, c_left), (f_right, c_right) = physical_flux(*left), physical_flux(*right)
    speed = np.maximum(c_left, c_right)
    return [0.5 * (fl + fr) - 0.5 * speed * (r - l) for fl, fr, l, r in zip(f_left, f_right, left, right)]


def advance(q, slopes, grid, duration, cfl=0.2):
    t, steps = 0.0, 0
    while t < duration:
        fill_ghosts(q, grid)
        h, hu, hv = q
        fastest = np.max(np.hypot(hu, hv) / h + np.sqrt(GRAVITY * h))
        dt = min(cfl * grid.dx / fastest, duration - t)
        Fh, Fu, Fv = face_fluxes(h, hu, hv)
        Gh, Gv, Gu = (g.T for g in face_fluxes(h.T, hv.T, hu.T))
        inner = q[:, 2:-2, 2:-2]
        inner[1:] -= dt * GRAVITY * inner[0] * slopes
        for k, (F, G) in enumerate([(Fh, Gh), (Fu, Gu), (Fv, Gv)]):
            inner[k] -= dt / grid.dx * (F[1:] - F[:-1] + G[:, 1:] - G[:, :-1])
        assert inner[0].min() > 0, "the bed ran dry"
        t += dt
        steps += 1
    return steps


def main():
    grid = Grid(nx=200, ny=100, dx=0.5, east=Boundary.OPEN)
    x, y = np.meshgrid(np.arange(grid.nx) * grid.dx, np.arange(grid.ny) * grid.dx, indexing="ij")
    bed = 0.4 * np.exp(-((x - 55) ** 2 + (y - 20) ** 2) / 60) + 0.05 * np.sin(x / 4) * np.cos(y / 5)
    slopes = np.array(np.gradient(bed, grid.dx))

    q = np.zeros((3, grid.nx + 4, grid.ny + 4))
    q[0, 2:-2, 2:-2] = np.where((x < 25) & (abs(y - 25) < 15), 3.0, 1.0) - bed
    gauges = {"near": (70, 50), "bump": (112, 42), "far": (180, 50)}
    for second in range(2, 14, 2):
        steps = advance(q, slopes, grid, 2.0)
        levels = "  ".join(f"{name} {q[0][cell]:.4f}" for name, cell in gauges.items())
        print(f"t={second:2d} s  {steps} steps  volume {q[0, 2:-2, 2:-2].sum() * grid.dx**2:.2f}  {levels}")


if __name__ == "__main__":
    main()
