"""A decorated function does not follow graph breaks into the packages that it uses."""

import numpy as np
import pytest

from pijit import explain, pijit
from tests.support import check, check_compiled

PACKAGE = """
def whole(x):
    return x * 2

def broken(x):
    id(x)
    return x + 1

def outer(x):
    return broken(x) * 3

def applied(function, x):
    id(x)
    return function(x)
"""
INSTALLED = {}
exec(compile(PACKAGE, "/lib/site-packages/tools/arrays.py", "exec"), INSTALLED)
whole, outer, applied = (INSTALLED[name] for name in ("whole", "outer", "applied"))
X = np.ones(100)


def files_of(items):
    return {str(item).partition(":")[0] for item in items}


def test_a_function_without_a_break_is_inlined():
    check_compiled(lambda x: whole(x) + 1, X, kernels=1)


def test_a_function_with_a_break_is_one_break_in_the_caller():
    def caller(x):
        return outer(x - 1) - 1

    report = explain(caller, X)
    assert [item.reason for item in report.breaks] == ["the call to outer runs in Python"]
    assert files_of([*report.breaks, *report.kernels]) == {__file__}
    check(caller, X)


def test_what_it_calls_back_is_compiled():
    def caller(x):
        return applied(lambda y: applied(lambda z: z * z + 1, y), x)

    assert len(explain(caller, X).kernels) == 1
    check(caller, X)


@pytest.mark.parametrize("is_included", [False, True])
def test_a_package_is_entered_if_it_is_included_or_decorated(monkeypatch, is_included):
    monkeypatch.setenv("PIJIT_INCLUDE", "tools.arrays" * is_included)
    report = explain((lambda x: outer(x)) if is_included else pijit(outer), X)
    assert files_of(report.kernels) == {"/lib/site-packages/tools/arrays.py"}
