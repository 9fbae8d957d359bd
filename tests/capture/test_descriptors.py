"""Capture looks at the program's objects without running their code or setting off their alarms."""

import array
import collections
import decimal
import io
import queue
import re
import struct
import warnings
import zlib

import numpy as np
import pytest

from pijit import pijit, stats
from tests.support import check

METHODS = {
    "Pattern.match": (lambda: re.compile(r"\d+"), "it.match('12cm')[0]"),
    "Pattern.sub": (lambda: re.compile(r"\d+"), "it.sub('', '12cm')"),
    "SimpleQueue.get": (queue.SimpleQueue, "it.put(3) or it.get()"),
    "array.extend": (lambda: array.array("d"), "it.extend([1.0]) or len(it)"),
    "Compress.compress": (zlib.compressobj, "it.compress(b'text')"),
    "Struct.pack": (lambda: struct.Struct("i"), "it.pack(3)"),
    "BytesIO.getbuffer": (lambda: io.BytesIO(b"ab"), "len(it.getbuffer())"),
    "Decimal.sqrt": (lambda: decimal.Decimal(4), "it.sqrt()"),
    "deque.__len__": (collections.deque, "it.__len__()"),
}


def after_array_work(expression):
    names = {"np": np}
    exec(f"def use(x, it):\n    y = x * 2 + 1\n    return ({expression}), y.sum()", names)
    return names["use"]


@pytest.mark.parametrize("name", METHODS)
def test_methods_of_extension_types(name):
    make, expression = METHODS[name]
    function, before = after_array_work(expression), stats().native_calls
    assert pijit(function)(np.arange(6.0), make()) == function(np.arange(6.0), make())
    assert stats().native_calls > before


def test_a_method_of_an_unrelated_class_raises_in_the_users_frame():
    class Borrower:
        append = list.append

    def use(x, it):
        y = x * 2 + 1
        try:
            method = it.append
        except TypeError as error:
            return y, str(error)
        return y, method

    check(use, np.arange(6.0), Borrower())


@pytest.mark.parametrize(
    "expression", ["it[0] * x", "sum(each * x for each in it)", "it[-1].sum()"]
)
@pytest.mark.parametrize("length", [1, 100])
def test_broadcast_views_are_not_asked_whether_they_are_writeable(expression, length):
    views = [np.broadcast_arrays(2.0, np.ones(1))[0]] * length
    function, x = after_array_work(expression), np.arange(6.0)
    with warnings.catch_warnings(action="error"):
        assert np.all(pijit(function)(x, views)[0] == function(x, views)[0])


def test_views_that_a_host_operation_broadcasts():
    def growth(rate, years):
        rate, years = np.broadcast_arrays(rate, years)
        return (1 + rate) * years

    check(growth, 0.25, np.arange(5.0))


def spies(log):
    """Objects that note what is asked of them, as lazy proxies and mocks act on it."""

    def noted(name, base):
        def method(self, *arguments):
            log.append((name, *(each for each in arguments if type(each) is str)))
            return getattr(base, name)(self, *arguments)

        return method

    names = ("__getattribute__", "__eq__", "__hash__", "__repr__")
    own = {"size": 3, "__call__": lambda self, *arguments: 1}
    meta = type("Meta", (type,), {"__getattr__": lambda cls, name: log.append(name) or cls.mro.no})

    class Descriptor:
        def __getattr__(self, name):
            log.append(name)
            raise AttributeError(name)

    return {
        "proxy": type("Proxy", (), {name: noted(name, object) for name in names} | own)(),
        "metaclass": meta("Lazy", (), own)(),
        "entry": type("Holder", (), own | {"size": Descriptor()})(),
    }


@pytest.mark.parametrize("kind", ["proxy", "metaclass", "entry"])
@pytest.mark.parametrize(
    "expression",
    [
        "it is None",
        "it()",
        "it(x)",
        "it.size is None",
        "[it, it][1] is it",
        "print(end='') or it is None",
        "setattr(it, 'other', 1)",
        "isinstance(it, np.ndarray)",
        "len(list(map(it, range(3))))",
        "np.asarray([it]).shape",
        "dict(key=it).get('other')",
        "type(it)() is it",
        "it.__call__()",
        "sorted([1, 2], key=it)",
        "[it] * 100 is None",
        "{it: 1} is None",
        "it == 'text'",
        "hasattr(it, 'absent')",
    ],
)
def test_objects_are_asked_nothing_more(kind, expression):
    function, logs = after_array_work(expression), ([], [])
    for each, log in zip((function, pijit(function)), logs, strict=True):
        spy = spies(log)[kind]
        for _ in range(2):
            each(np.arange(6.0), spy)
    assert logs[1] == logs[0]
