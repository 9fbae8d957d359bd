"""Python objects as run-time values of a graph: made by the host, carried, and handed back."""

import gc
import traceback
import weakref

import numpy as np
import pytest

from pijit.backend.compiler import compile_graph
from pijit.backend.exits import CAUSES, Cause, Settings
from pijit.backend.ir.parser import parse_graph
from tests.support import BACKENDS

on_both_targets = pytest.mark.parametrize("target", BACKENDS)
APPEND = "{call='list.append(_0, _1)', effect='append', native='direct'}"
LENGTH = "{call='len(_0)', effect='read', native='direct'}"


def run(target, text, *inputs):
    """The number of the way out, the cause, and the values."""
    program = compile_graph(parse_graph(text), target, Settings(verify=True), lambda *seen: None)
    outcome, _work, *values = program(*inputs)
    return *divmod(outcome, CAUSES), *values


class Token:
    pass


@on_both_targets
def test_a_list_is_made_filled_and_read_in_order(target):
    text = f"""
        graph (%x: f64[3], %item: object):
          checkpoint {{number=0}}
          %list: object = host {{call='[]'}}
          %before: py.i64 = host %list {LENGTH}
          for @0 3 (%i: i64):
            checkpoint %list {{number=1}}
            %element: f64 = load %x, %i
            host %list, %element {APPEND}
            jump @0
          checkpoint %list {{number=2}}
          %total: f64 = host %list {{call='np.sum(_0)', effect='read'}}
          host %list, %x {APPEND}
          checkpoint %list {{number=3}}
          host %list, %item {APPEND}
          %after: py.i64 = host %list {LENGTH}
          exit %list, %before, %after, %total {{number=4}}
        """
    x, item = np.array([1.0, 2.0, 4.0]), Token()
    number, _, made, *numbers = run(target, text, x, item)
    assert (number, *numbers) == (4, 0, 5, 7.0)
    assert made[:3] == [1.0, 2.0, 4.0] and type(made[0]) is np.float64
    assert made[3] is x and made[4] is item
    reference = weakref.ref(item)
    del made, item
    assert reference() is None


@on_both_targets
def test_carried_objects_live_exactly_as_long_as_they_are_needed(target):
    text = """
        graph (%make: object, %count: i64):
          checkpoint {number=0}
          %older: object, %newer: object = for @0 %count, absent, absent (%i: i64, %a: object, %b: object):
            checkpoint %a, %b {number=1}
            %made: object = host %make {call='_0()', effect='read'}
            %odd: i64 = bitwise_and %i, 1
            %swaps: bool = equal %odd, 1
            if %swaps:
              jump @0 %made, %b
            jump @0 %b, %made
          exit %older, %newer {number=2}
        """  # noqa: E501
    tokens = []

    def make():
        tokens.append(weakref.ref(token := Token()))
        assert sum(reference() is not None for reference in tokens) <= 4
        return token

    assert run(target, text, make, np.int64(0)) == (2, 0, None, None)
    _, _, older, newer = run(target, text, make, np.int64(100))
    assert older is tokens[99]() and newer is tokens[98]()
    del older, newer
    gc.collect()
    assert all(reference() is None for reference in tokens)


@on_both_targets
@pytest.mark.parametrize(
    ("results", "found"),
    [
        ("%r: py.i64", 2**63),
        ("%r: py.i64", -(2**63) - 1),
        ("%r: py.i64", True),
        ("%r: py.f64", np.float64(1)),
        ("%r: f64", None),
        ("%r: f64[%n]", [1.0]),
        ("%r: f64[%n]", np.ones((1, 1))),
        ("%r: object, %s: object", 1),
        ("%r: object, %s: object", (1, 2, 3)),
    ],
)
def test_a_read_of_another_type_fails(target, results, found):
    text = f"""
        graph (%list: object):
          checkpoint %list {{number=0}}
          {results} = host %list {{call='_0[0]', effect='read'}}
          exit %r {{number=1}}
        """
    container = [found]
    number, cause, handed_back = run(target, text, container)
    assert (number, cause) == (0, Cause.FAILED) and handed_back is container


@on_both_targets
@pytest.mark.parametrize("effect", ["read", "append"])
def test_a_direct_call_that_raises_fails_or_hands_back_its_exception(target, effect):
    text = f"""
        graph (%callee: object, %key: object):
          checkpoint {{number=0}}
          host %callee, %key {{call='_0(_1)', effect='{effect}', native='direct'}}
          exit {{number=1}}
        """

    class Key:
        def __hash__(self):
            raise KeyError

    found = set()
    assert run(target, text, found.add, 7) == (1, Cause.REACHED) and found == {7}
    _, cause, *raised = run(target, text, found.add, Key())
    assert cause == (Cause.FAILED if effect == "read" else Cause.RAISED)
    frames = [frame.name for error in raised for frame in traceback.extract_tb(error.__traceback__)]
    assert frames == ["__hash__"] * (effect != "read")
