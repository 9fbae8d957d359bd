"""Values, nodes, regions and graphs.

Control flow is structured. `block`, `for` and `while` own a region that `jump` can name: a jump to
a block leaves it with results, and a jump to a loop starts its next iteration. `if` runs its
region, which never falls out, or goes on. A node that fails leaves by the last `checkpoint` in
scope.
"""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, cast

import numpy as np

from ..ops import OPS, Kind, Op
from ..records import field, record, replace
from .origin import Origin
from .types import INT64, OBJECT, ArrayType, DType, ObjectType, ScalarType, Type

MAX_SIZE = 2**48  # no axis is longer; it lets index arithmetic go unchecked
_serials = itertools.count()


def next_serial() -> int:
    """A number above that of every value made so far."""
    return next(_serials)


@functools.cache
def integer_range(dtype: DType) -> tuple[int, int]:
    bits = 1 if dtype.kind == "b" else 8 * dtype.itemsize
    return (-(2 ** (bits - 1)), 2 ** (bits - 1) - 1) if dtype.kind == "i" else (0, 2**bits - 1)


class Value:
    """A value, assigned once. An integer or boolean scalar lies within `low` and `high`."""

    def __init__(self, type: Type) -> None:
        self._take_type(type)
        self.known: Any = None  # the number, for a constant
        self.node: Node | None = None
        self.binder: Value | None = None  # the array that this size is read from
        self.form: Any = None  # cached by `sizes.linear_form`
        self.serial = next(_serials)
        self.low, self.high = integer_range(type.dtype) if isinstance(type, ScalarType) else (0, 0)

    def _take_type(self, type: Type) -> None:
        """Every pass asks for these facts of it, so they are plain attributes."""
        self._type = type
        self.is_array, self.is_scalar = isinstance(type, ArrayType), isinstance(type, ScalarType)
        self.shape: tuple[Value, ...] = type.shape if isinstance(type, ArrayType) else ()
        if not isinstance(type, ObjectType):
            self.dtype: DType = type.dtype

    type = cast(Type, property(operator.attrgetter("_type"), _take_type))

    @property
    def array(self) -> ArrayType:
        assert isinstance(self._type, ArrayType)
        return self._type

    def bound_sizes(self) -> list[Value]:
        """The sizes that come into being with this array."""
        return [size for size in dict.fromkeys(self.shape) if size.binder is self]

    def made_by(self, *names: str) -> Node | None:
        return self.node if self.node and self.node.op.name in names else None


class Constant(Value):
    """A scalar known at compile time. Two are equal when their types and bits are."""

    def __init__(self, number: Any, dtype: DType = INT64, python: bool = False) -> None:
        self._take_type(ScalarType(dtype, python))
        self.node = self.binder = self.form = None
        self.serial = -1
        if dtype.kind in "iu":
            self.known = self.low = self.high = int(number)
            self.key: Any = (dtype.num, python, self.known)
        else:
            scalar = dtype.type(number)
            self.known = scalar.item()
            self.low = self.high = int(self.known) if dtype.kind == "b" else 0
            self.key = (dtype.num, python, scalar.tobytes())

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Constant) and self.key == other.key

    def __hash__(self) -> int:
        return hash(self.key)

    def boxed(self) -> Any:
        assert isinstance(self.type, ScalarType)
        return self.known if self.type.python else self.dtype.type(self.known)


ABSENT = Value(OBJECT)  # stands where a value is never read; it is boxed as None
ABSENT.serial = -1
ZERO, ONE = Constant(0), Constant(1)
TRUE, FALSE = Constant(True, np.dtype(bool)), Constant(False, np.dtype(bool))


def new_size(least: int = 0) -> Value:
    size = Value(ScalarType(INT64))
    size.low, size.high = least, MAX_SIZE
    return size


def new_array(type: ArrayType, sizes: Iterable[Value]) -> Value:
    """An array that brings these sizes of its shape into being."""
    array = Value(type)
    for size in sizes:
        size.binder = array
    return array


@record
class Region:
    params: list[Value] = field(default_factory=list)
    nodes: list[Node] = field(default_factory=list)

    def walk(self) -> Iterator[Node]:
        """Every node, at any depth, in program order."""
        for node in self.nodes:
            yield node
            if node.body:
                yield from node.body.walk()

    def regions(self) -> Iterator[Region]:
        yield self
        for node in self.nodes:
            if node.body:
                yield from node.body.regions()


@record
class Node:
    """One operation. Its op declares the attributes that it may have."""

    op: Op
    args: list[Value]
    results: list[Value] = field(default_factory=list)
    attrs: dict[str, Any] = field(default_factory=dict)
    body: Region | None = None
    target: Region | None = None  # of a jump
    origins: tuple[Origin, ...] = ()  # several, once common subexpressions are merged

    def __post_init__(self) -> None:
        for result in self.results:
            result.node = self

    name = cast(str, property(operator.attrgetter("op.name")))  # with no Python call

    @property
    def result(self) -> Value:
        (result,) = self.results
        return result

    @property
    def is_array_operation(self) -> bool:
        """Whether it loops over elements, and so belongs in a kernel."""
        if self.op.kind is Kind.ELEMENTWISE:
            return self.result.is_array
        return self.op.computes or self.op.name in ("assign", "scatter")

    @property
    def is_in_order(self) -> bool:
        """Whether it is a reduction or a scan that must take its elements one after another."""
        return bool(self.op.in_order) and self.result.dtype.kind in self.op.in_order

    @property
    def table(self) -> Value | None:
        """The array that it accesses at computed indices."""
        return self.args[0] if self.op.has_table else None

    @property
    def aligned_args(self) -> list[Value]:
        """The operands of an array operation that are visited element by element."""
        return self.args[self.op.has_table :]

    @property
    def rejects_operands(self) -> bool:
        """Whether some operands make it fail, such as a zero divisor."""
        op = self.op
        return bool(op.fails and self.args[0].dtype.kind in op.fails_on and not op.safe(*self.args))

    @property
    def can_fail(self) -> bool:
        if self.op.name == "kernel":
            assert self.body
            return any(member.can_fail for member in self.body.nodes)
        if self.op.computes:
            return self.attrs.get("errors") == "check" or self.rejects_operands
        return self.op.name in ("check", "poll", "host") and self.attrs.get("native") != "device"

    @property
    def is_replayable(self) -> bool:
        """Whether CPython may run it again after a failure."""
        return bool(self.attrs.get("effect", "read") == "read")

    def sizes(self) -> list[Value]:
        """The sizes that its results' types take from elsewhere."""
        defined = self.results + self.body.params if self.body else self.results
        return [s for v in defined for s in v.shape if s.known is None and s.binder is not v]

    def required_args(self) -> list[Value]:
        """Its operands, without those that a checkpoint wants only if they exist anyway."""
        return self.args[: len(self.args) - self.attrs.get("optional", 0)]

    def clone(
        self, args: Iterable[Value] | None = None, type: Type | None = None, **attrs: Any
    ) -> Node:
        """The same operation from the same lines, with results of its own. It owns no region."""
        results = [Value(type or result.type) for result in self.results]
        args = list(self.args if args is None else args)
        return Node(self.op, args, results, self.attrs | attrs, origins=self.origins)

    def fail_on_errors(self) -> None:
        """For an operation that would now warn twice, or out of its turn."""
        if "errors" in self.attrs:
            self.attrs["errors"] = "check"

    def substitute(self, mapping: Mapping[Value, Value]) -> None:
        self.args = list(map(mapping.get, self.args, self.args))
        for value in self.results + self.body.params if self.body else self.results:
            if value.shape and not mapping.keys().isdisjoint(value.shape):
                shape = tuple(mapping.get(size, size) for size in value.shape)
                value.type = replace(value.array, shape=shape)


def make(name: str, args: Iterable[Value] = (), type: Type | None = None, **attrs: Any) -> Node:
    return Node(OPS[name], list(args), [Value(type)] if type else [], attrs)


def kernel_of(members: list[Node], **attrs: Any) -> Node:
    return Node(OPS["kernel"], [], attrs=attrs, body=Region(nodes=members))


@record
class Graph:
    """A function of its inputs that ends at a numbered exit.

    `shared` lists the groups of inputs that may overlap in memory. An input that the graph writes
    to overlaps no input outside its group.
    """

    body: Region
    shared: tuple[tuple[int, ...], ...] = ()
    on_device: frozenset[Value] = frozenset()  # the arrays whose objects are a GPU's, not NumPy's

    @property
    def inputs(self) -> list[Value]:
        return self.body.params

    def walk(self) -> Iterator[Node]:
        return self.body.walk()

    def substitute(self, mapping: Mapping[Value, Value]) -> None:
        if mapping:
            for node in self.walk():
                node.substitute(mapping)

    def users(self) -> dict[Value, list[Node]]:
        users: dict[Value, list[Node]] = {}
        for node in self.walk():
            for arg in node.args:
                users.setdefault(arg, []).append(node)
        return users

    def __str__(self) -> str:
        from .printer import print_graph

        return print_graph(self)
