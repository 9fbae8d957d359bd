"""Broadcast expressions with a short last axis, which are computed one component at a time."""

import numpy as np
import pytest

from pijit.backend.ir.layouts import moving_axes
from tests.support import check, check_calls, check_compiled, laid_out, report_of


def points(*shape, dtype=np.float64):
    return (4 * np.random.default_rng(shape).normal(size=shape)).astype(dtype)


def is_split(report):
    kernels = [node.body for node in report.graphs[-1].walk() if node.name == "kernel"]
    results = [value for body in kernels for node in body.nodes for value in node.results]
    return all(len(moving_axes(value.shape)) < 3 for value in results)


def forces(a, b):
    offset = b[None] - a[:, None]
    squared = (offset**2).sum(axis=2) + 0.5
    return (offset * (b[:, 0] / (squared * np.sqrt(squared)))[:, :, None]).sum(axis=1)


def with_kept_axes(a, b):
    offset = a[:, None] - b
    length = np.sqrt((offset * offset).sum(-1, keepdims=True))
    return (offset / (length + 1)).sum(0, keepdims=True), offset.max(1)


def without_self(a, b):
    offset = a[:, None] - a
    squared = (offset**2).sum(2)
    np.fill_diagonal(squared, 1)
    return (offset / squared[..., None]).sum(1), squared


def nearest(a, b):
    return ((a[:, None] - b) ** 2).sum(2).argmin(1), abs(a[:, None] - b).max(2)


def wrapped(a, b):
    offset = a[:, None] - b
    offset -= 3 * np.rint(offset / 3)
    return (offset * (offset * offset).sum(2)[..., None]).sum(1)


@pytest.mark.parametrize("function", [forces, with_kept_axes, without_self, nearest, wrapped])
def test_components_keep_numpys_bits(function):
    assert is_split(check_compiled(function, points(37, 3), points(29, 3), host_ops=None))


@pytest.mark.parametrize(
    "width, dtype, layout", [(2, "i4", "reversed"), (8, "f4", "C"), (11, "f8", "strided")]
)
def test_distances_in_any_dimension(width, dtype, layout):
    a, b = (laid_out(points(count, width, dtype=dtype), layout) for count in (40, 19))
    assert is_split(check_compiled(nearest, a, b))


def test_components_of_any_number_of_points():
    counts = [(20, 30), (21, 17), (2, 90), (0, 5), (5, 0), (300, 2)]
    check_calls(forces, [(points(n, 3), points(m, 3)) for n, m in counts])


def test_a_product_over_components():
    def weighted(a, b):
        offset = a[:, None] - b
        return np.einsum("ij,ijk->ik", np.einsum("ijk,ijk->ij", offset, offset), offset)

    assert is_split(check_compiled(weighted, points(37, 3).round(), points(29, 3).round()))


@pytest.mark.parametrize("special", [1e200, np.inf, np.nan])
def test_components_warn_once(special):
    a = points(37, 3)
    a[5] = special
    check(forces, a, points(29, 3))


def keeps_the_offsets(a, b):
    offset = a[:, None] - b
    return (offset**2).sum(2), offset


def moves_the_points(a, b):
    moved = a + 1
    offset = moved[:, None] - b
    moved[3] = 0
    return offset.sum(1), moved


@pytest.mark.parametrize("function", [keeps_the_offsets, moves_the_points])
def test_an_expression_that_must_be_stored_stays_whole(function):
    arguments = points(37, 3), points(29, 3)
    assert not is_split(report_of(function, *arguments))
    check(function, *arguments)
