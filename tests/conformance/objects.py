"""Classes, descriptors and the other ways of reaching an attribute."""

import collections
import dataclasses
import enum
import types

import numpy as np

from tests.conformance.helpers import attempt, grid, native


@native
def case_super_follows_the_instance(jit):
    """super() in a compiled method follows the MRO of each instance's own class."""

    class Base:
        def apply(self, x):
            return x + 1

    class Double(Base):
        @jit
        def apply(self, x):
            return super().apply(x) * 2

    class Square(Base):
        def apply(self, x):
            return super().apply(x * x)

    class Both(Double, Square):
        pass

    x = grid()
    return [kind().apply(x) for kind in (Double, Double, Both, Double)]


@native
def case_dataclass_state(jit):
    """Dataclasses are built, updated and frozen as usual."""

    @dataclasses.dataclass
    class Body:
        position: np.ndarray
        time: float = 0.0

        def __post_init__(self):
            self.size = len(self.position)

    @dataclasses.dataclass(frozen=True)
    class Fixed:
        position: np.ndarray
        time: float = 0.0

    @jit
    def advance(body, dt):
        body.position += body.position * dt
        body.time += dt
        return dataclasses.replace(body, position=body.position[:9] * 2)

    body, fixed = Body(grid()), Fixed(grid())
    copies = [vars(advance(body, dt)) for dt in (0.5, 0.5, 0.25)]
    return copies, vars(body), attempt(advance, fixed, 0.5), vars(fixed)


@native
def case_getattr_fallback(jit):
    """__getattr__ is asked on every miss, and no longer once the attribute exists."""
    asked = []

    class Settings:
        def __getattr__(self, name):
            if name != "gain":
                raise AttributeError(name)
            asked.append(name)
            return float(len(asked))

    @jit
    def run(x, settings):
        return x * settings.gain + getattr(settings, "bias", 0.0)

    x, settings = grid(), Settings()
    seen = [run(x, settings), run(x, settings)]
    settings.bias = 5.0
    seen.append(run(x, settings))
    settings.gain = -1.0
    return seen, run(x, settings), asked


@native
def case_method_patched_and_shadowed(jit):
    """A method may be replaced on a base class, shadowed on an instance, or lost with __class__."""

    class Base:
        def force(self, x):
            return x * 2

    class Model(Base):
        pass

    class Other:
        def force(self, x):
            return x / 4

    @jit
    def run(model, x):
        return model.force(x + 1) - 1

    model, x = Model(), grid()
    seen = [run(model, x), run(model, x)]
    Base.force = lambda self, x: x * x
    seen.append(run(model, x))
    model.force = np.negative
    seen.append(run(model, x))
    del model.force
    model.__class__ = Other
    return seen, run(model, x)


@native
def case_subclasses_of_builtins(jit):
    """Subclasses of float, list and dict keep their overridden behaviour."""

    class Loud(float):
        def __mul__(self, other):
            return 100.0

    class Ring(list):
        def __getitem__(self, i):
            return super().__getitem__(i % len(self))

    @jit
    def run(x, k, weights, table):
        for i in range(2000):
            x[i] += k * 2 + weights[i] + table[i % 3]
        return x

    flat, table = [1.0] * 2000, {0: 1, 1: 2, 2: 3}
    lazy = collections.defaultdict(float)
    calls = (
        (1.5, flat, table),
        (Loud(1.5), flat, table),
        (1.5, Ring([1.0, 7.0]), table),
        (1.5, flat, lazy),
    )
    return [run(grid(2000), *args) for args in calls], dict(lazy)


@native
def case_enum_namedtuple_and_identity(jit):
    """Enums, named tuples and identity tests between objects keep their meaning."""
    Mode = enum.IntEnum("Mode", "ADD SCALE")
    Pair = collections.namedtuple("Pair", "values mode")

    @jit
    def run(pair, a, b):
        a.count += 1
        b.count += 10
        y = pair.values + a.count if pair.mode is Mode.ADD else pair.values * a.count
        return pair._replace(values=y * 2), a is b

    x, a, b = grid(), types.SimpleNamespace(count=0), types.SimpleNamespace(count=0)
    calls = ((Mode.ADD, a, b), (Mode.SCALE, a, b), (1, a, b), (Mode.ADD, a, a))
    return [run(Pair(x, mode), p, q) for mode, p, q in calls], a.count, b.count
