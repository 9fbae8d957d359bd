"""What generated programs may use. Each run executes this file afresh, and may change any of it."""

import array as typed_arrays  # noqa: F401
import bisect  # noqa: F401
import collections  # noqa: F401
import contextlib
import copy  # noqa: F401
import dataclasses
import enum
import functools
import heapq  # noqa: F401
import itertools  # noqa: F401
import math  # noqa: F401
import signal
import sys
import time  # noqa: F401
import typing
import weakref
from concurrent import futures

import numpy as np

from pijit import disable, graph_break  # noqa: F401

MAX_LINES = 20_000  # that one call may execute in the plain run
SIGNED_ZEROS = True  # whether the observer tells -0.0 from 0.0 in arrays and results
LEVEL, COUNT, SIZE = 1.5, 0, 3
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


@disable
def tamper(step, body, items, array):
    """Late in a long loop, changes one thing after another that it may have read, and raises."""
    global LEVEL
    match step:
        case 270:
            LEVEL = 0.25
        case 280:
            body.x += 1
        case 290:
            items.append(2)
        case 300:
            array[0] = TABLE["u"] = 3
        case 310:
            body.x = np.float32(0.5)
        case 320 if len(items) % 2:
            raise OopsError(step)
    return items[-1]


@disable
def again(array, y):
    """Enters compiled code from below a break."""
    global largest
    largest = largest or jit(lambda array, y: (array + y).max() % 4)
    return largest(array, y)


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


class Memory:
    """Makes large arrays, and keeps all the memory around them in the observer's sight."""

    def __init__(self, seed, specials):
        self.rng, self.specials = np.random.default_rng(seed), specials
        self.blocks, self.views = [], []

    def block(self, shape, dtype, values):
        """`values` is "real", "whole", or the bound of indices."""
        if isinstance(values, int):
            return self.rng.integers(0, values, shape, dtype)
        if values == "whole" or dtype.kind in "iu":
            block = self.rng.integers(-3 * (dtype.kind != "u"), 4, shape, "i1").astype(dtype)
        else:
            block = self.rng.random(shape, dtype) * 2 - 1
        if dtype.kind == "f":
            odd = [np.nan, np.inf, -np.inf, 0.0] + [np.finfo(dtype).max] * (values == "real")
            places = self.rng.integers(0, block.size, self.specials)
            block.flat[places] = self.rng.choice(odd, self.specials)
        return block

    def array(self, shape, dtype, values, layout):
        axes = np.arange(len(shape))
        order = {"F": axes[::-1], "permuted": np.roll(axes, 1)}.get(layout, axes)
        step, border = 1 + (layout == "stepped"), 3 * (layout == "inner")
        padded = [shape[axis] * (step if axis == axes[-1] else 1) + border for axis in order]
        self.blocks.append(self.block([padded[0] + 2, *padded[1:]], np.dtype(dtype), values))
        for first in (1, 2):  # the second is for an array that overlaps this one
            view = self.blocks[-1][first : first + padded[0]].transpose(np.argsort(order))
            view = view[(slice(border // 2, None),) * len(shape)][..., ::step]
            view = view[tuple(map(slice, shape))]
            self.views.append(np.flip(view) if layout == "reversed" else view)
        return self.views[-2]

    def overlapping(self, how):
        """With the first array."""
        same, shifted, *_ = self.views
        return {"same": same, "shifted": shifted, "flipped": same[::-1]}[how]


class Mortal:
    """Notes its death in a log that nothing rebinds."""

    def __init__(self, x):
        self.x = x

    def __del__(self):
        DEATHS.append(self.x)


def mourned(value, x):
    weakref.finalize(value, DEATHS.append, x).atexit = False
    return value


def started(generator):
    next(generator)
    return generator


def together(function, keys, *shared):
    """Calls it for each key, in threads that take turns as often as they can."""
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with futures.ThreadPoolExecutor(len(keys)) as pool:
            return list(pool.map(lambda key: function(key, *shared), keys))
    finally:
        sys.setswitchinterval(interval)


def interrupted(function, p, xs, d, c, queue, *rest):
    """Calls it under a timer, whose handler moves counts out and keeps counts of its own.

    However often that runs, the totals are the same, unless a write is lost or made twice.
    """
    totals, taken, ticks, is_running = [0] * 5, [], 0, True

    def handler(*_):
        global COUNT
        nonlocal ticks
        for index, count in enumerate([p.n, xs[0], d["u"], int(c[0]), COUNT]):
            totals[index] += count
        p.n = xs[0] = d["u"] = c[0] = COUNT = 0
        p.x, xs[1], d["v"], c[1], ticks = p.x + 1, xs[1] + 1, d["v"] + 1, c[1] + 1, ticks + 1
        taken.extend(queue)
        queue.clear()
        if is_running:
            signal.setitimer(signal.ITIMER_REAL, 3e-4)  # only now, so that handlers do not nest

    earlier = signal.signal(signal.SIGALRM, handler)
    try:
        handler()
        result = function(p, xs, d, c, queue, *rest)
    finally:
        is_running = False
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, earlier)
    handler()
    p.x, xs[1], d["v"], c[1] = p.x - ticks, xs[1] - ticks, d["v"] - ticks, c[1] - ticks
    return result, totals, str(taken)


DEATHS, jit, largest = [], None, None  # the observer sets `jit`
SHARED, ADD = Plain(0.5, FIELD), counter(0)
