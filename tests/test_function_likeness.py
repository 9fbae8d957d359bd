"""A decorated function passes for a function, with the standard library and with others."""

import asyncio
import copy
import doctest
import functools
import inspect
import pickle
import pydoc
import sys
import types
import typing
from unittest import mock

import cloudpickle
import numpy as np
import pytest

from pijit import pijit, stats
from tests.processes import run_python

X = np.arange(3000.0)


def scaled(x: np.ndarray, factor: float = 2.0, *, shift: float = 1.0) -> np.ndarray:
    """Scale and shift.

    >>> scaled(1.0)
    3.0
    """
    return x * factor + shift


def dispatched(function):
    generic = functools.singledispatch(lambda x: None)
    generic.register(function)
    return generic(X).sum()


def specified(function):
    stand_in = mock.create_autospec(function)
    with pytest.raises(TypeError) as raised:
        stand_in(X, absent=1)
    return type(stand_in), inspect.signature(stand_in), str(raised.value)


def rebuilt(function):
    made = types.FunctionType(function.__code__, function.__globals__, None, function.__defaults__)
    return made(2.0, shift=0.0)


QUESTIONS = [
    inspect.isfunction,
    inspect.isroutine,
    inspect.isbuiltin,
    inspect.getfile,
    inspect.getsource,
    inspect.getmodule,
    inspect.getfullargspec,
    inspect.getclosurevars,
    inspect.signature,
    typing.get_type_hints,
    pydoc.render_doc,
    dispatched,
    specified,
    rebuilt,
    lambda f: inspect.signature(f, follow_wrapped=False),
    lambda f: inspect.getcallargs(f, 1.0),
    lambda f: set(dir(types.FunctionType)) - {name for name in dir(f) if hasattr(f, name)},
    lambda f: [(t.name, t.lineno, len(t.examples)) for t in doctest.DocTestFinder().find(f)],
    lambda f: (copy.copy(f) is f, copy.deepcopy([f])[0] is f),
    lambda f: [name for name, _ in inspect.getmembers(type("C", (), {"f": f}), inspect.isfunction)],
]


@pytest.mark.parametrize("question", QUESTIONS)
def test_it_answers_as_the_function_does(question):
    assert question(pijit(scaled)) == question(scaled)


def test_generator_and_coroutine_functions_stay_such():
    def generator():
        yield 1

    async def coroutine():
        return 2

    async def both():
        yield 3

    assert inspect.isgeneratorfunction(pijit(generator)) and list(pijit(generator)()) == [1]
    assert inspect.iscoroutinefunction(pijit(coroutine)) and asyncio.run(pijit(coroutine)()) == 2
    assert inspect.isasyncgenfunction(pijit(both))


def test_code_and_defaults_can_be_replaced():
    compiled, before = pijit(lambda x, k=2.0, *, shift=0.0: x * k + shift), stats().native_calls
    assert np.array_equal(compiled(X), X * 2)
    compiled.__defaults__, compiled.__kwdefaults__ = (3.0,), {"shift": 1.0}
    assert np.array_equal(compiled(X), X * 3 + 1)
    compiled.__code__ = (lambda x, k, *, shift: x * x - k * shift).__code__
    assert np.array_equal(compiled(X), X * X - 3)
    assert stats().native_calls == before + 3


def test_a_caller_asks_the_callee_for_its_options_whatever_it_wraps():
    exact = functools.wraps(pijit(scaled))(pijit(lambda x: np.exp(x / 1000), exact=True))
    assert np.array_equal(pijit(lambda x: exact(x))(X), np.exp(X / 1000))


def test_numba_compiles_it():
    numba = pytest.importorskip("numba")
    assert numba.njit(pijit(lambda a, b: a * b + 1))(2.0, 3.0) == 7.0


def test_scipy_reads_its_parameters():
    optimize, before = pytest.importorskip("scipy.optimize"), stats().native_calls
    found, _ = optimize.curve_fit(pijit(lambda x, a, b: a * x + b), X, 3 * X + np.cos(X))
    assert np.allclose(found, [3, 0], atol=1e-2) and stats().native_calls > before


def test_a_module_that_is_registered_goes_by_value(tmp_path, monkeypatch):
    (tmp_path / "shipped").mkdir()
    (tmp_path / "shipped/model.py").write_text("import pijit\n@pijit\ndef f(x): return x * 2 + 1")
    (tmp_path / "shipped/__init__.py").write_text("from .model import f")
    monkeypatch.syspath_prepend(tmp_path)
    shipped = __import__("shipped")
    try:
        by_name = cloudpickle.dumps(shipped.f)
        cloudpickle.register_pickle_by_value(shipped)
        (tmp_path / "by_value").write_bytes(cloudpickle.dumps(shipped.f))
        (tmp_path / "by_name").write_bytes(pickle.dumps(shipped.f))
        cloudpickle.unregister_pickle_by_value(shipped)
        assert pickle.loads(by_name) is shipped.f and b"pijit" not in by_name
    finally:
        del sys.modules["shipped"], sys.modules["shipped.model"]
    worker = """if True:
        import pickle, sys, numpy, pijit
        for name in ("by_value", "by_name"):
            f = pickle.load(open(f"{sys.argv[1]}/{name}", "rb"))
            print(f(numpy.ones(3000))[0], pijit.stats().native_calls, "shipped" in sys.modules)
            sys.path.append(sys.argv[1])
    """
    done = run_python("-c", worker, tmp_path)
    assert (done.stdout, done.stderr) == ("3.0 1 False\n3.0 2 True\n", "")


def test_special_methods_become_class_and_static_methods_unasked():
    class Base:
        @pijit
        def __new__(cls):
            return object.__new__(cls)

        @pijit
        def __init_subclass__(cls, size):
            cls.size = size

        @pijit
        def __class_getitem__(cls, key):
            return cls, key

    class Derived(Base, size=3):
        pass

    assert Derived.size == 3
    assert Derived["key"] == (Derived, "key")
    assert type(Base().__new__(Derived)) is Derived
