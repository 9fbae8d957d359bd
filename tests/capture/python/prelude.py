"""What the snippets can use. It is run anew for each."""

import abc
import bisect
import collections
import copy
import dataclasses
import enum
import functools
import heapq
import itertools
import math
import operator
import types
import typing

import numpy as np

from pijit import graph_break

COUNT = 0
LOG = []
TOOLS = abc, bisect, collections, copy, heapq, itertools, math, operator, types, graph_break


class Mode(enum.Enum):
    FAST = 1
    SLOW = 2

    @property
    def factor(self):
        return 2.0 if self is Mode.FAST else 0.5


class Axis(enum.IntEnum):
    X = 0
    Y = 1


class Point(typing.NamedTuple):
    x: float
    y: float = 2.0

    def norm(self):
        return math.hypot(self.x, self.y)


@dataclasses.dataclass
class Settings:
    rate: float = 0.5
    steps: int = 3
    notes: list = dataclasses.field(default_factory=list)

    def __post_init__(self):
        self.twice = 2 * self.rate


@dataclasses.dataclass(frozen=True, slots=True)
class State:
    position: object
    time: float = 0.0


class Vec:
    __slots__ = ("x", "y")

    def __init__(self, x, y):
        self.x, self.y = x, y

    def __add__(self, other):
        if not isinstance(other, Vec):
            return NotImplemented
        return Vec(self.x + other.x, self.y + other.y)

    def __mul__(self, k):
        return Vec(self.x * k, self.y * k)

    __rmul__ = __mul__

    def __neg__(self):
        return Vec(-self.x, -self.y)

    def __abs__(self):
        return math.sqrt(self.x**2 + self.y**2)

    def __eq__(self, other):
        return self.x == other.x and self.y == other.y

    def __lt__(self, other):
        return abs(self) < abs(other)

    def __bool__(self):
        return bool(self.x or self.y)

    def __iter__(self):
        yield self.x
        yield self.y


class Grid:
    def __init__(self, cells):
        self.cells = cells

    def __getitem__(self, i):
        return self.cells[i]

    def __setitem__(self, i, value):
        self.cells[i] = value

    def __len__(self):
        return len(self.cells)

    def __contains__(self, value):
        return (self.cells == value).any()

    def __iadd__(self, amount):
        self.cells += amount
        return self

    def __iter__(self):
        return iter(self.cells)


class Layer(abc.ABC):
    scale = 2.0

    def __init__(self, weight):
        self.weight = weight

    @abc.abstractmethod
    def forward(self, x):
        return x * self.weight

    def __call__(self, x):
        return self.forward(x)

    @classmethod
    def unit(cls):
        return cls(1.0)

    @staticmethod
    def squash(x):
        return x / (1 + abs(x))


class Biased(Layer):
    def __init__(self, weight, bias=1.0):
        super().__init__(weight)
        self.bias = bias

    def forward(self, x):
        self.last = x
        return super().forward(x) + self.bias


class Chain(Layer):
    def forward(self, x):
        for layer in self.weight:
            x = layer(x)
        return x


class Positive:
    def __set_name__(self, owner, name):
        self.name = f"_{name}"

    def __get__(self, instance, owner):
        return getattr(instance, self.name)

    def __set__(self, instance, value):
        if value <= 0:
            raise ValueError("not positive")
        setattr(instance, self.name, value)


class Lookup:
    def __init__(self, **values):
        self.values = values

    def __getattr__(self, name):
        return self.values[name]


class Depth:
    def __init__(self):
        self.level = 0

    def __enter__(self):
        self.level += 1
        return self

    def __exit__(self, kind, error, trace):
        self.level -= 1
        return kind is IndexError


@dataclasses.dataclass(eq=False)
class Particle:
    position: object
    mass: float = 1
    mode: Mode = Mode.FAST
    name: str = "p"

    def push(self, other):
        self.position += 0.01 * (other.position - self.position) * other.mass


class Model:
    mass = Positive()
    default = 7

    def __init__(self):
        self.u, self.t, self.time, self.mass = np.arange(4.0), 0, 0.0, 2.0
        self.alias = self
        self.mode, self.axis = Mode.FAST, Axis.Y
        self.point, self.vec, self.state = Point(3.0), Vec(1.0, 2.0), State(np.ones(4))
        self.settings, self.depth = Settings(), Depth()
        self.layers = [Biased(2.0), Biased(0.5, 3.0)]
        self.params = {"w": np.ones(4), "b": 0.5}
        self.rates = {Mode.FAST: 3.0, Mode.SLOW: 4.0}
        self.history, self.trail, self.table = [], [np.zeros(4)], [0.5 * i for i in range(100)]
        self.seen, self.counts = {1, 2}, {}
        self.series = collections.defaultdict(list)
        self.window = collections.deque([1.0], maxlen=5)
        self.scaled = functools.partial(affine, shift=1.0)
        self.counter = make_counter()
        self.particles = [Particle(np.arange(3.0) * i) for i in range(70)]
        self.first, self.shared = self.particles[0], self.particles[1].position
        self.rows = [[i, i + 1] for i in range(70)]
        self.frames = [np.full(20, float(i)) for i in range(70)]

    @property
    def energy(self):
        return 0.5 * self.mass * (self.u**2).sum()

    @energy.setter
    def energy(self, value):
        self.u *= value

    @property
    def stepper(self):
        return self.step

    @functools.cached_property
    def weights(self):
        return self.u + 1

    def step(self, dt):
        self.u = self.u - dt * self.u
        self.t += 1
        self.time += dt


def affine(x, scale=2.0, /, *, shift=0.0, **unused):
    return x * scale + shift


def make_counter():
    count = 0

    def bump(by=1):
        nonlocal count
        count += by
        return count

    return bump


def power(x, k):
    return x if k == 1 else x * power(x, k - 1)


def fibonacci(k):
    return k if k < 2 else fibonacci(k - 1) + fibonacci(k - 2)


def batches(x, n):
    for i in range(n):
        yield i, x * i


def orbit(x):
    while True:
        yield x
        x = x * 0.5 + 1


def noisy(value):
    graph_break()
    return value
