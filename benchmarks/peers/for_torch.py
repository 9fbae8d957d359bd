"""The kernels whose plain source ``torch.compile`` refuses or would unroll at length.

A long loop stays in Python, around a compiled step.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from benchmarks.kernel import Array, Function, Kernel
from benchmarks.kernels import stencils
from benchmarks.kernels.stencils import d_dx, d_dy, laplacian

# Hundreds of steps on one row or column each. Unrolled they take too long to compile, and a call of
# a compiled step costs more than NumPy's whole step.
UNSUITED = frozenset(
    {
        "back_substitution",
        "chain_of_transitions",
        "cholesky_columns",
        "common_subsequence",
        "implicit_diffusion",
        "knapsack",
        "recursive_blur",
        "viterbi",
    }
)


def compiled(function: Function) -> Function:
    result: Function = torch.compile(function, fullgraph=True, dynamic=False)
    return result


def on_tensors(function: Function) -> Function:
    """Takes and gives arrays, which share their memory with the function's tensors."""

    @functools.wraps(function)
    def call(*arguments: Any) -> Any:
        result = function(
            *(torch.from_numpy(a) if isinstance(a, np.ndarray) else a for a in arguments)
        )
        return None if result is None else result.numpy()

    return call


def step_by_step(kernel: Kernel, compiler: Callable[[Function], Function] = compiled) -> Function:
    """One compiled step of the plain source, repeated. Unrolled steps take too long to compile."""
    step = compiler(kernel.function)

    def run(*arguments: Any) -> Any:
        *fields, steps = arguments
        result = None
        for _ in range(steps):
            result = step(*(result or fields), 1)
        return result

    return run


jacobi_1d = step_by_step(stencils.jacobi_1d)
heat_2d = step_by_step(stencils.heat_2d)
jacobi_3d = step_by_step(stencils.jacobi_3d)
maxwell_2d = step_by_step(stencils.maxwell_2d)
reaction_diffusion = step_by_step(stencils.reaction_diffusion)
shallow_water = step_by_step(stencils.shallow_water)


@compiled
def advect(u: Array, v: Array) -> Array:
    uc, vc = u[1:-1, 1:-1], v[1:-1, 1:-1]
    du = 0.1 * laplacian(u) - uc * d_dx(u) - vc * d_dy(u)
    dv = 0.1 * laplacian(v) - uc * d_dx(v) - vc * d_dy(v)
    u[1:-1, 1:-1] += 0.1 * du
    v[1:-1, 1:-1] += 0.1 * dv
    return d_dx(u) + d_dy(v)


@compiled
def relax(p: Array, divergence: Array) -> None:
    p[1:-1, 1:-1] += 0.25 * (laplacian(p) - divergence)


@compiled
def correct(u: Array, v: Array, p: Array) -> None:
    u[1:-1, 1:-1] -= d_dx(p)
    v[1:-1, 1:-1] -= d_dy(p)


@on_tensors
def driven_cavity(u: Array, v: Array, p: Array, steps: int, sweeps: int) -> None:
    for _ in range(steps):
        divergence = advect(u, v)
        for _ in range(sweeps):
            relax(p, divergence)
            p[:, 0], p[:, -1] = p[:, 1], p[:, -2]
            p[0], p[-1] = p[1], 0.0
        correct(u, v, p)
        u[-1] = 1.0


@compiled
def attenuate(below: Array, depth: Array, source: Array) -> Array:
    passed = torch.exp(-depth)
    return below * passed + source * (1.0 - passed)


@on_tensors
def upward_radiance(depth: Array, source: Array) -> Array:
    levels = [source[:, :, 0].contiguous()]
    for k in range(1, source.shape[2]):
        levels.append(attenuate(levels[-1], depth[:, :, k], source[:, :, k]))
    return torch.stack(levels, 2)


@on_tensors
def lu_rank_one(a: Array) -> None:
    for k in range(len(a) - 1):
        a[k + 1 :, k] /= a[k, k]
        a[k + 1 :, k + 1 :].addr_(a[k + 1 :, k], a[k, k + 1 :], alpha=-1)


@on_tensors
def gram_schmidt(q: Array) -> None:
    for k in range(q.shape[1]):
        q[:, k] /= q[:, k].norm()
        q[:, k + 1 :].addr_(q[:, k], q[:, k] @ q[:, k + 1 :], alpha=-1)


@compiled
def shorten(distance: Array, first_legs: Array, onward: Array) -> None:
    distance.copy_(torch.minimum(distance, first_legs[:, None] + onward))


@on_tensors
def floyd_warshall(distance: Array) -> None:
    for k in range(len(distance)):
        shorten(distance, distance[:, k].clone(), distance[k].clone())


@on_tensors
@compiled
def filter_image(image: Array, taps: Array) -> Array:
    rows, columns = image.shape[0] - len(taps) + 1, image.shape[1] - len(taps) + 1
    offsets = [(i, j) for i in range(len(taps)) for j in range(len(taps))]
    return sum(taps[i, j] * image[i : i + rows, j : j + columns] for i, j in offsets)


@on_tensors
@compiled
def convolution_layer(x: Array, weights: Array) -> Array:
    out = torch.nn.functional.conv2d(x.permute(0, 3, 1, 2), weights.permute(3, 2, 0, 1))
    return out.permute(0, 2, 3, 1)


@on_tensors
@compiled
def attention(q: Array, k: Array, v: Array) -> Array:
    return torch.nn.functional.scaled_dot_product_attention(q[None], k[None], v[None])[0]


# The compiler makes no code for complex numbers, so these two spell out the parts.
@compiled
def escape_step(x: Array, y: Array, counts: Array, cx: Array, cy: Array) -> Array:
    inside = x * x + y * y <= 4.0
    return (
        torch.where(inside, x * x - y * y + cx, x),
        torch.where(inside, 2.0 * x * y + cy, y),
        counts + inside,
    )


@on_tensors
def escape_counts(c: Array, limit: int) -> Array:
    cx, cy = c.real.contiguous(), c.imag.contiguous()
    state = torch.zeros_like(cx), torch.zeros_like(cy), torch.zeros(c.shape, dtype=torch.int64)
    for _ in range(limit):
        state = escape_step(*state, cx, cy)
    return state[2]


@compiled
def newton_step(x: Array, y: Array, counts: Array) -> Array:
    square_x, square_y = x * x - y * y, 2.0 * x * y
    residual_x, residual_y = square_x * x - square_y * y - 1.0, square_x * y + square_y * x
    moving = residual_x**2 + residual_y**2 > 1e-12
    scale = moving / (3.0 * (square_x**2 + square_y**2))
    return (
        x - scale * (residual_x * square_x + residual_y * square_y),
        y - scale * (residual_y * square_x - residual_x * square_y),
        counts + moving,
    )


@on_tensors
def newton_roots(start: Array, limit: int) -> Array:
    state = (
        start.real.contiguous(),
        start.imag.contiguous(),
        torch.zeros(start.shape, dtype=torch.int64),
    )
    for _ in range(limit):
        state = newton_step(*state)
    return state[2]


@on_tensors
@compiled
def histogram(x: Array, bins: int) -> Array:
    return torch.histc(x * x, bins, 0.0, 1.0).long()


@on_tensors
def group_means(labels: Array, values: Array, groups: int) -> Array:
    return torch.bincount(labels, values, groups) / torch.bincount(labels, minlength=groups)


@on_tensors
@compiled
def ring_means(radius: Array, values: Array, rings: int) -> Array:
    masks = [(radius >= ring / rings) & (radius < (ring + 1) / rings) for ring in range(rings)]
    return torch.stack([(values * mask).sum() / mask.sum() for mask in masks])


@on_tensors
def sparse_rows_product(starts: Array, columns: Array, values: Array, x: Array) -> Array:
    return torch.sparse_csr_tensor(starts, columns, values, (len(starts) - 1, len(x))) @ x
