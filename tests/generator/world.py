"""What generated programs may use. Each run executes this file afresh, and may change any of it."""

import contextlib
import dataclasses
import enum
import functools
import math  # noqa: F401
import typing

import numpy as np

from pijit import disable, graph_break  # noqa: F401

LEVEL, COUNT = 1.5, 0
LOG, TABLE, FIELD = [0.5], {"u": 1.0, "v": 2}, np.array([0.5, -1.0, 2.0, 4.0])


class Body:
    __slots__ = ()
    scale = 2.0

    def __init__(self, x, v):
        self.x, self.n, self.v, self.items, self.other = x, 0, v, [x, 1], self

    @property
    def level(self):
        return self.x * self.scale

    @level.setter
    def level(self, value):
        self.x = value / 2
        self.n += 1

    def push(self, y, *, weight=1.0):
        self.x += y * weight
        return self.x

    def __call__(self, y=0.25):
        return self.x - y

    def __getitem__(self, index):
        return self.v[index]

    def __setitem__(self, index, value):
        self.v[index] = value

    def __repr__(self):
        return type(self).__name__  # with no address, which would differ from run to run

    def __len__(self):
        return self.n % 3

    def __iter__(self):
        yield self.x
        yield self.n

    @classmethod
    def like(cls, y):
        return cls(y * cls.scale, FIELD)

    @staticmethod
    def half(y):
        return y / 2


class Plain(Body):
    pass


class Heavy(Plain):
    scale = 3

    def __init__(self, x, v):
        super().__init__(x + 1, v)

    def push(self, y, **options):
        self.n += 1
        return super().push(-y, **options) + 1


class Slotted(Body):
    __slots__ = ("items", "n", "other", "v", "x")


@dataclasses.dataclass(eq=False)
class Record(Body):
    x: float
    v: np.ndarray
    n: int = 1
    items: list = dataclasses.field(default_factory=lambda: [1.0, 2.0])

    def __post_init__(self):
        self.other = self


class Watched(Plain):
    def __setattr__(self, name, value):
        LOG.append(len(name))
        super().__setattr__(name, value)

    def __getattr__(self, name):
        if name != "spare":
            raise AttributeError(name)
        return self.n


@functools.total_ordering
class Vec:
    def __init__(self, x, y):
        self.x, self.y = x, y

    def __add__(self, other):
        if not isinstance(other, Vec):
            return NotImplemented
        return Vec(self.x + other.x, self.y + other.y)

    def __radd__(self, number):
        return Vec(number + self.x, self.y)

    def __isub__(self, other):
        self.x -= other.x
        self.y -= other.y
        return self

    def __mul__(self, number):
        return type(self)(self.x * number, self.y * number)

    def __neg__(self):
        return self * -1

    def __abs__(self):
        return abs(self.x) + abs(self.y)

    def __eq__(self, other):
        return self.x == other.x

    def __lt__(self, other):
        return self.x < other.x


class Point(typing.NamedTuple):
    x: float
    y: float = 0.5


@dataclasses.dataclass(frozen=True)
class Frozen:
    x: float
    y: float = 0.25


class Mode(enum.Enum):
    SLOW = 1
    FAST = 2


class OopsError(Exception):
    def __init__(self, x):
        super().__init__("oops", x)
        self.x = x


class Scope:
    """Notes its entry and its exit, and may swallow an exception."""

    def __init__(self, log, swallows):
        self.log, self.swallows = log, swallows

    def __enter__(self):
        self.log.append(1)
        return 0.75

    def __exit__(self, kind, error, traceback):
        self.log.append(-1 if kind is None else -2)
        return self.swallows and isinstance(error, Exception)


@contextlib.contextmanager
def raised(body):
    body.n += 1
    try:
        yield body.x
    finally:
        body.n -= 2


@disable
def opaque(value):
    return value


@disable
def meddle(body, items):
    """Changes, out of the tracer's sight, what compiled code may have read."""
    global LEVEL
    LEVEL += 1
    body.x += 0.5
    items.append(body.n)
    TABLE["u"] -= 1
    return len(items)


def mix(first, second=0.5, *rest, scale=2, **extra):
    return (first - second) * scale + sum(rest) + extra.get("u", len(extra))


def checked(y):
    if y > 2:
        raise OopsError(y)
    return y


def descend(depth, y):
    return y if depth <= 0 else descend(depth - 1, y + 1) / 2


def counter(total):
    def add(y):
        nonlocal total
        total += y
        return total

    return add


def ramp(count, log):
    try:
        for index in range(count):
            log.append(index)
            yield index * 0.5
    finally:
        log.append(-3)


def quarters(seed, *shape):
    return np.random.default_rng(seed).integers(-12, 13, shape) / 4


SHARED, ADD = Plain(0.5, FIELD), counter(0)
