"""Below a graph break, as many frames are left as in plain Python."""

import numpy as np
import pytest

from pijit import disable, pijit, stats


@disable
def frames_left():
    try:
        return frames_left() + 1
    except RecursionError:
        return 0


def direct(x):
    y = x * 2 + 1
    return frames_left(), y * y


def inlined(x):
    return direct(x + 1)


def by_keyword(x, *, k=2):
    return inlined(x * k)


def in_a_comprehension(x):
    return [direct(x * 2 + i) for i in range(2)].pop()


class Asker:
    left = property(lambda self: frames_left())


def in_a_property(x, asker=Asker()):  # noqa: B008
    y = x * 2 + 1
    return asker.left, y


@pytest.mark.parametrize(
    "function", [direct, inlined, by_keyword, in_a_comprehension, in_a_property]
)
def test_no_frame_is_lost(function):
    x, compiled, before = np.ones(30_000), pijit(function), stats().native_calls
    for _ in range(3):
        assert compiled(x)[0] == function(x)[0]
    assert stats().native_calls > before
