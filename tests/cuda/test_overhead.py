"""A launch runs no Python code of pijit's, and nor does a whole call on the device's arrays."""

import sys

import numpy as np
import pytest

from pijit import pijit
from tests.cuda.support import each, grid, on_device


def python_calls(function, *arguments):
    """Of the target's functions, apart from the simulator and the descriptions that it uses."""
    function(*arguments)
    files = []
    sys.setprofile(lambda frame, event, _: event == "call" and files.append(frame.f_code))
    try:
        function(*arguments)
    finally:
        sys.setprofile(None)
    files = [code.co_filename for code in files if "targets/cuda" in code.co_filename]
    return sum(not name.endswith(("simulator.py", "views.py")) for name in files)


def in_place(u, steps):
    for _ in range(steps):
        u[1:-1] = (u[2:] + u[:-2]) / 2
    return u[1:]


def with_totals(u, steps):
    for _ in range(steps):
        u = u / u.max() + 1
    return u


@each(in_place, with_totals)
@pytest.mark.parametrize("place", [on_device, np.copy])
def test_more_launches_take_no_more_python(traffic, function, place):
    jitted = pijit(function, device="cuda", dynamic=True)
    python_calls(jitted, place(grid(40)), 4)
    short, long = (python_calls(jitted, place(grid(40)), steps) for steps in (3, 9))
    assert traffic["kernels"] >= 24
    assert long - short < 9 - 3 if place is np.copy else long == short == 0
