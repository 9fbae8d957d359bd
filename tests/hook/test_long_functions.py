"""The work of a first call grows about linearly with a function's length, or it is declined."""

import functools
import itertools
import sys

import pytest

from benchmarks.long_functions import KINDS, long_function
from pijit import explain
from tests.support import check

SHORT, MEDIUM, LONG = 40, 160, 5000
SLACK = 1.25


@functools.cache
def first_call(kind, length):
    """How many calls and returns it takes, of Python and C functions, and its report."""
    function, arguments = long_function(kind, length)
    events = itertools.count()
    sys.setprofile(lambda frame, event, argument: next(events))
    try:
        report = explain(function, *arguments)
    finally:
        sys.setprofile(None)
    return next(events), report


@pytest.mark.parametrize("kind", KINDS)
def test_work_grows_linearly(kind):
    function, arguments = long_function(kind, 20)
    check(function, *arguments)  # which also loads the compiler
    (short, _), (medium, report) = first_call(kind, SHORT), first_call(kind, MEDIUM)
    assert report.kernels
    assert not report.breaks
    assert 2 * short < medium < SLACK * short * MEDIUM / SHORT


@pytest.mark.parametrize("kind", KINDS)
def test_a_very_long_function_is_declined_quickly_with_a_reason(kind):
    work, report = first_call(kind, LONG)
    assert not report.graphs
    assert any("long" in item.reason for item in report.breaks)
    assert work < first_call(kind, MEDIUM)[0]
