"""What the decorator makes of each kind of callable: compiled, recognisable, and able to travel."""

import contextlib
import copy
import functools
import inspect
import pickle
import textwrap

import cloudpickle
import numpy as np
import pytest

from pijit import GraphBreakError, disable, explain, pijit, stats
from tests.processes import run_python

X = np.linspace(0, 1, 1000)


@contextlib.contextmanager
def natively(calls=1):
    before = stats().native_calls
    yield
    assert stats().native_calls == before + calls


def affine(x: np.ndarray, k=3.0, *, shift=1.0) -> np.ndarray:
    """Scale and shift."""
    return x * k + shift


class Gain:
    def __init__(self, gain):
        self.gain = gain

    def __call__(self, x):
        return x * self.gain + 1


class Model(Gain):
    x = X

    @pijit
    def method(self, x):
        return x * self.gain + 1

    @pijit
    @staticmethod
    def static_outside(x):
        return x * 3.0 + 1

    @staticmethod
    @pijit
    def static_inside(x):
        return x * 3.0 + 1

    @pijit
    @classmethod
    def class_outside(cls, x):
        return cls.x * 3.0 + 1

    @classmethod
    @pijit
    def class_inside(cls, x):
        return cls.x * 3.0 + 1

    @pijit
    @property
    def property_outside(self):
        """Documented."""
        return self.x * self.gain + 1

    @property
    @pijit
    def property_inside(self):
        return self.x * self.gain + 1

    @pijit
    @functools.cached_property
    def cached(self):
        return self.x * self.gain + 1

    def _scaled(self, k, x):
        return x * k + 1

    partial = pijit(functools.partialmethod(_scaled, 3.0))


METHODS = ["method", "static_outside", "static_inside", "class_outside", "class_inside", "partial"]


@pytest.mark.parametrize("name", METHODS)
def test_methods_of_every_kind_are_compiled(name):
    with natively():
        assert np.array_equal(getattr(Model(3.0), name)(X), X * 3 + 1)


@pytest.mark.parametrize("name", ["property_outside", "property_inside", "cached"])
def test_properties_are_compiled(name):
    with natively():
        assert np.array_equal(getattr(Model(3.0), name), X * 3 + 1)


CALLABLES = {
    "function": affine,
    "bound method": Gain(3.0).__call__,
    "object": Gain(3.0),
    "object that inherits its call": Model(3.0),
    "partial": functools.partial(affine, k=3.0),
    "partial of an object": functools.partial(Gain(3.0)),
    "decorated": pijit(affine),
}


@pytest.mark.parametrize("plain", CALLABLES.values(), ids=CALLABLES)
def test_any_callable_is_compiled_and_explained(plain):
    compiled = pijit(plain)
    with natively():
        assert np.array_equal(compiled(X), X * 3 + 1)
    assert inspect.signature(compiled) == inspect.signature(plain)
    assert len(explain(plain, X).kernels) == len(explain(compiled, X).kernels) == 1
    assert not explain(pijit(plain, backend="numpy"), X).kernels


@pytest.mark.parametrize("kind", ["function", "object", "partial"])
@pytest.mark.parametrize("dumps", [pickle.dumps, cloudpickle.dumps])
def test_a_callable_is_still_compiled_after_pickling(kind, dumps):
    loaded = pickle.loads(dumps(pijit(CALLABLES[kind])))
    with natively():
        assert np.array_equal(loaded(X), X * 3 + 1)


def test_a_compiled_object_shares_its_attributes():
    plain = Gain(1.0)
    compiled = pijit(plain)
    compiled.gain = 5.0
    assert plain.gain == compiled.gain == 5.0
    twin = copy.deepcopy(compiled)
    plain.gain = 2.0
    with natively(2):
        assert np.array_equal(compiled(X), X * 2 + 1)
        assert np.array_equal(twin(X), X * 5 + 1)


@pytest.mark.parametrize("plain", [np.sin, len, Gain, functools.cache(affine)])
def test_what_has_no_python_call_is_left_as_it_is(plain):
    assert pijit(plain) is plain


def test_metadata_is_kept():
    compiled = pijit(exact=True)(affine)
    for name in ("name", "qualname", "module", "doc", "code", "defaults", "annotations", "globals"):
        assert getattr(compiled, f"__{name}__") == getattr(affine, f"__{name}__")
    assert inspect.getfullargspec(compiled) == inspect.getfullargspec(affine)
    assert inspect.getsource(compiled) == inspect.getsource(affine)
    assert inspect.isroutine(compiled) and inspect.unwrap(compiled) is affine
    assert copy.copy(compiled) is copy.deepcopy(compiled) is compiled
    assert Model.property_outside.__doc__ == "Documented."


def test_generators_and_coroutines_are_still_recognised():
    async def task():
        pass

    assert inspect.iscoroutinefunction(pijit(task))
    assert inspect.isgeneratorfunction(pijit(lambda: (yield)))


def test_new_defaults_reach_the_function():
    compiled = pijit(lambda x, k=2.0: x * k)
    compiled(X)
    compiled.__defaults__ = (4.0,)
    with natively():
        assert np.array_equal(compiled(X), X * 4)


def test_methods_pickle_by_name():
    assert pickle.loads(pickle.dumps(Model.method)) is Model.method
    assert np.array_equal(pickle.loads(pickle.dumps(Model(2.0).method))(X), X * 2 + 1)


def test_a_closure_travels_by_value_with_its_options():
    k = 7.0

    @pijit(backend="numpy")
    def scale(x):
        return x * k

    loaded = pickle.loads(cloudpickle.dumps(scale))
    report = explain(loaded, X)
    assert report.graphs and not report.kernels
    assert np.array_equal(loaded(X), X * 7)
    with pytest.raises((pickle.PicklingError, AttributeError), match="local object"):
        pickle.dumps(scale)


def test_a_scripts_function_travels_by_name_or_by_value(tmp_path):
    saving = """
        import pickle, sys, cloudpickle, pijit
        K = 2.0
        @pijit
        def power(x, n, *, shift=1.0):
            return x * K + shift if n == 0 else power(x, n - 1) * K
        assert pickle.loads(pickle.dumps(power)) is power
        open(sys.argv[1], "wb").write(cloudpickle.dumps(power))
    """
    loading = """
        import pickle, sys, numpy as np, pijit
        power = pickle.load(open(sys.argv[1], "rb"))
        print(power.__qualname__, power(np.ones(99), 2)[0], pijit.stats().native_calls > 0)
    """
    for source in (saving, loading):
        done = run_python("-c", textwrap.dedent(source), tmp_path / "saved", PIJIT_STRICT="1")
        assert not done.stderr
    assert done.stdout == "power 12.0 True\n"


def test_directives_apply_to_methods_and_objects():
    class Noisy:
        @disable
        @staticmethod
        def opaque(x):
            return x * 3

        def __call__(self, x):
            return self.opaque(x + 1) + 1

    report = explain(Noisy(), X)
    assert [kernel.operations for kernel in report.kernels] == [("add",), ("add",)]
    with pytest.raises(GraphBreakError, match="opaque"):
        pijit(Noisy(), fullgraph=True)(X)
