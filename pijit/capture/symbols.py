"""What the tracer holds in place of Python objects.

A symbol never changes. One that was read from outside has a `source`, and an exit hands back that
very object. Any other is built anew from its parts.
"""

from __future__ import annotations

import array
import collections
import copy
import enum
import functools
import types
from collections.abc import Callable, Hashable, Iterator
from types import FunctionType
from typing import TYPE_CHECKING, Any, Self, cast

import numpy as np

from ..backend.ir import graph
from ..backend.ir.graph import Value, next_serial
from ..backend.ir.types import BOOL, COMPLEX128, FLOAT64, INT64, DType, is_native
from ..backend.ops import Kind
from ..backend.records import field, record, replace
from ..backend.runtime._runtime import pack
from ..guards.checks import has_version
from ..guards.sources import Source
from ..hook import builders

if TYPE_CHECKING:
    from .flow import Flow

PYTHON_DTYPES: dict[type, DType] = {bool: BOOL, int: INT64, float: FLOAT64, complex: COMPLEX128}
PYTHON_TYPES = {dtype: cls for cls, dtype in PYTHON_DTYPES.items()}


@record
class Symbol:
    source: Source | None = field(default=None, kw_only=True)

    def describe(self) -> str:
        return type(self).__name__.lower()


MISSING = Symbol()  # an unbound local, an empty cell, an absent key, or NULL on the stack
UNWRITTEN = Symbol()  # in the heap: whatever was there when the graph was entered


@record
class Unread(Symbol):
    """An object from outside that nothing has looked at, and that needs no guard yet."""

    example: Any


@record
class Object(Symbol):
    """An object from outside whose class is guarded."""

    example: Any

    def describe(self) -> str:
        if base := next(
            (b for b in (np.ndarray, np.generic) if b in type(self.example).__mro__), None
        ):
            dtype = vars(base)["dtype"].__get__(self.example)  # a subclass may have its own
            return f"{type(self.example).__name__} of {dtype}"
        return "an int past 64 bits" if type(self.example) is int else type(self.example).__name__


@record
class Constant(Symbol):
    """An object that is known and does not change, other than a number that compiled code holds."""

    value: Any

    def describe(self) -> str:
        return str(getattr(self.value, "__name__", type(self.value).__name__))


NONE = Constant(None)


class Polyfill(Constant):
    """A function of `polyfills.py`, which is traced in place of something that CPython does."""


@record
class Opaque(Symbol):
    """An object that exists while compiled code runs, and that only host operations look into."""

    value: Value
    example: Any = None  # of its type, with the types of its items

    def stand_in(self) -> Any:
        return copy.deepcopy(self.example)

    def describe(self) -> str:
        return type(self.example).__name__


@record
class Unknown(Symbol):
    """What a call-out has given. It can only be moved about, or passed to another."""

    value: Value


@record
class Scalar(Symbol):
    """A number. Where a Python and a NumPy number of one dtype meet, `numpy` is a run-time flag."""

    value: Value
    numpy: bool | Value = False
    example: Any = None  # of an input
    box: Value | None = field(default=None, kw_only=True)  # the object that it was fetched as

    @property
    def dtype(self) -> DType:
        return self.value.dtype

    @property
    def flag(self) -> Value:
        """Whether it is NumPy's, as a graph value."""
        return self.numpy if isinstance(self.numpy, Value) else graph.Constant(self.numpy, BOOL)

    @property
    def classes(self) -> list[type]:
        """The classes that it may have."""
        python = [] if self.numpy is True else [PYTHON_TYPES[self.dtype]]
        return python + ([] if self.numpy is False else [self.dtype.type])

    def describe(self) -> str:
        return self.classes[0].__name__


class Pinned(Scalar):
    """A number from outside whose identity may matter, so that joins keep it apart from others."""


@record
class Virtual(Symbol):
    """Unless it has a source, only its parts may exist. `identity.py` keeps it one object."""

    serial: int = field(default_factory=next_serial, kw_only=True)
    identity: Symbol | None = field(default=None, kw_only=True)

    @property
    def is_virtual(self) -> bool:
        """Whether each exit or host operation would build another object for it."""
        return not self.source


OWN = Symbol()  # in an identity


@record
class Array(Virtual):
    value: Value
    writeable: bool = True  # known to be

    @property
    def is_virtual(self) -> bool:
        """Any but a view is known to compiled code by its object."""
        node = self.value.node
        return bool(self.identity or (node and node.op.kind is Kind.VIEW))

    @property
    def dtype(self) -> DType:
        return self.value.dtype

    @property
    def shape(self) -> tuple[Value, ...]:
        return self.value.shape

    def describe(self) -> str:
        return f"a {len(self.shape)}-D array of {self.dtype}"


@record
class Compound(Virtual):
    """An object that `build` makes from the objects of its parts."""

    build: Callable[..., Any]
    parts: tuple[Symbol, ...]

    @property
    def form(self) -> Hashable:
        """Equal for those that differ only in their parts."""
        return id(type(self)), id(self.build), len(self.parts)

    def with_parts(self, parts: tuple[Symbol, ...], identity: Symbol | None = None) -> Self:
        return replace(self, parts=parts, source=None, serial=next_serial(), identity=identity)

    def refined(self, parts: tuple[Symbol, ...]) -> Self:
        """The same object, of whose parts more is known, or whose parts have been renamed."""
        return self.with_parts(parts, identity_of(self) if self.is_virtual else None)


@record
class Tuple(Compound):
    """A tuple. A named tuple has its class for `build`."""

    cls: Constant | None = None  # where a class of the user's is loaded from

    @classmethod
    def of(cls, *items: Symbol, source: Source | None = None) -> Tuple:
        return cls(pack, items, source=source)

    @property
    def is_plain(self) -> bool:
        return self.build is pack


class Slice(Compound):
    """Its parts are the start, the stop and the step."""


class Range(Compound):
    """Its parts are the start, the stop and the step, which are Python ints."""


class Text(Compound):
    """A string that is made from numbers, once something needs it."""

    def describe(self) -> str:
        return "formatted text"


class View(Compound):
    """Its parts are a dict, and the name of the method that gave the view."""


class Super(Compound):
    """Its parts are a class and the receiver."""


class Union(Compound):
    """Its parts are the classes, or unions, on either side of a `|`."""


class Partial(Compound):
    """Its parts are the function, a tuple of arguments, the keywords' names, and their values."""


class Method(Compound):
    """A built-in method. Its parts are the receiver and the name."""


class BoundMethod(Compound):
    """Its parts are a Python function and the receiver."""


class Function(Compound):
    """A function made by traced code. Its owner is the real function whose globals it shares."""

    PARTS = ("owner", "code", "defaults", "closure", "annotations", "keyword defaults")

    @property
    def form(self) -> Hashable:
        return id(getattr(self.parts[1], "value", None))

    @classmethod
    def of(cls, owner: Symbol, code: Symbol) -> Function:
        return cls(builders.function, (owner, code, NONE, NONE, NONE, NONE))


@record
class Mutable(Symbol):
    """An object made by traced code. What it holds is in the state's heap."""

    serial: int = field(default_factory=next_serial, kw_only=True)
    site: Hashable = field(
        default=None, kw_only=True
    )  # the instruction that made it, and its calls

    def references(self) -> tuple[Symbol, ...]:
        """What it refers to apart from the heap."""
        return ()

    @property
    def variety(self) -> Hashable:
        """Equal for those of one class and type code."""
        return id(type(self))


class Key(enum.Enum):
    """In the heap, beside the keys of dicts and the names of attributes."""

    WHOLE = enum.auto()  # all that it holds
    OBJECT = enum.auto()  # the real object, once it is *live*: host operations change it at once

    __hash__ = object.__hash__  # an enum's own is written in Python


CONTENTS = "cell_contents"


class List(Mutable):
    """It holds a tuple."""


class Deque(List):
    """It is always live."""


class LongTuple(List):
    """A tuple whose length only the run knows. It is always live."""


@record
class TypedArray(List):
    """An `array.array`. It is always live."""

    code: str

    @property
    def variety(self) -> Hashable:
        return self.code


@record
class Dict(Mutable):
    """It holds a symbol under each key."""

    factory: Symbol | None = None  # of a defaultdict

    def references(self) -> tuple[Symbol, ...]:
        return (self.factory,) if self.factory else ()


class Tally(Dict):
    """A `Counter`. It is always live."""


class Set(Mutable):
    """It holds a function that makes it, as a constant."""


@record
class Instance(Mutable):
    """It holds a symbol under the name of each attribute."""

    cls: Constant

    def describe(self) -> str:
        return self.cls.describe()


@record
class Fetched(Instance):
    """One that a live object has given. A join passes just its value."""

    value: Value
    serial: int = field(default=-1, kw_only=True)


class Cell(Mutable):
    """It holds its CONTENTS."""


class Cursor(Mutable):
    """It holds an iterator that has been given a name."""


@record
class Generator(Mutable):
    """It holds its suspended frame, None once it has finished, and nothing while it runs."""

    function: Symbol
    flow: Flow

    def references(self) -> tuple[Symbol, ...]:
        return (self.function,)


@record
class Suspended(Compound):
    """A generator's frame. Its parts are the slots and the stack."""

    index: int | None = None  # of the yield that it waits at
    is_virtual = False

    @property
    def form(self) -> Hashable:
        return self.index, len(self.parts)


@record
class Errstate(Mutable):
    """An `np.errstate`. It holds something once it has been entered."""

    settings: tuple[tuple[str, str], ...]


@record
class Outside:
    """Where an object from outside keeps what can change: a list, a set, a dict (also that of
    attributes or of globals), a cell, or an instance with slots. The heap holds only what traced
    code has written to it, and each exit writes that back."""

    example: Any
    source: Source
    is_dict: bool  # otherwise its keys are the names of attributes
    is_live: bool = False
    initial: dict[Hashable, Symbol] = field(default_factory=dict)  # what has been read of it
    written: set[Hashable] = field(default_factory=set)

    @property
    def site(self) -> Hashable:
        return self.source


Holder = Mutable | Outside
THREAD = Mutable()  # it holds a tuple of the errstates that have been entered and not left
OBJECTS = Mutable()  # it holds, under a virtual symbol, the object that has been built for it


@record
class Variant(Symbol):
    """One of several symbols of different forms, by the value of a tag."""

    tag: Value
    alternatives: dict[int, Symbol]

    def describe(self) -> str:
        return " or ".join(symbol.describe() for symbol in self.alternatives.values())


def integer(value: Value | int) -> Scalar:
    return Scalar(graph.Constant(value) if isinstance(value, int) else value)


def boolean(value: Value | bool) -> Scalar:
    return Scalar(graph.Constant(value, BOOL) if isinstance(value, bool) else value)


def literal(value: Any) -> Symbol:
    """The symbol of an object that cannot change."""
    cls = type(value)
    if cls in PYTHON_DTYPES and (cls is not int or -(2**63) <= value < 2**63):
        return Scalar(graph.Constant(value, PYTHON_DTYPES[cls]))
    if issubclass(cls, np.generic) and is_native(value.dtype) and cls is value.dtype.type:
        return Scalar(graph.Constant(value, value.dtype), numpy=True)
    if cls is slice:
        return Slice(slice, tuple(map(literal, (value.start, value.stop, value.step))))
    if cls is tuple:
        return Tuple.of(*map(literal, value))
    return NONE if value is None else Constant(value)


_TYPES: dict[type[Symbol], type] = {
    Array: np.ndarray,
    BoundMethod: types.MethodType,
    Deque: collections.deque,
    Errstate: np.errstate,
    Function: FunctionType,
    List: list,
    LongTuple: tuple,
    Partial: functools.partial,
    Range: range,
    Set: set,
    Slice: slice,
    Tally: collections.Counter,
    Text: str,
    TypedArray: array.array,
}


def type_of(symbol: Symbol) -> type | None:
    """The class of a symbol's object, if that is known."""
    match symbol:
        case Object() | Opaque():
            return type(symbol.example) if has_version(type(symbol.example)) else None
        case Constant():
            return type(symbol.value)
        case Scalar():
            return symbol.classes[0] if isinstance(symbol.numpy, bool) else None
        case Tuple():
            return tuple if symbol.is_plain else cast(type, symbol.build)
        case Dict() if type(symbol) is Dict:
            return collections.defaultdict if symbol.factory else dict
        case Instance():
            return cast(type, symbol.cls.value)
    return _TYPES.get(type(symbol))


def is_none(symbol: Symbol | None) -> bool:
    return isinstance(symbol, Constant) and symbol.value is None


def is_integer(symbol: Symbol) -> bool:
    return isinstance(symbol, Scalar) and symbol.dtype.kind in "iu"


def within(symbol: Symbol) -> Iterator[Symbol]:
    """A symbol and all that it is made of, short of the heap."""
    yield symbol
    if isinstance(symbol, Compound):
        for part in symbol.parts:
            yield from within(part)
    elif isinstance(symbol, Variant):
        for alternative in symbol.alternatives.values():
            yield from within(alternative)


def forms_of(symbol: Symbol) -> list[Symbol]:
    """What a variant may be, at any depth."""
    if not isinstance(symbol, Variant):
        return [symbol]
    return [leaf for form in symbol.alternatives.values() for leaf in forms_of(form)]


def map_forms(symbol: Symbol, change: Callable[[Symbol], Symbol]) -> Symbol:
    if not isinstance(symbol, Variant):
        return change(symbol)
    return Variant(symbol.tag, {t: map_forms(f, change) for t, f in symbol.alternatives.items()})


def identity_of(symbol: Symbol) -> Symbol:
    """The symbol whose own object it is, or a variant of such."""
    if not (isinstance(symbol, Virtual) and symbol.identity):
        return symbol
    return map_forms(symbol.identity, lambda form: symbol if form is OWN else form)


def own_values(symbol: Symbol) -> list[Value]:
    """The graph values that a symbol refers to directly."""
    if isinstance(symbol, Scalar):
        return [symbol.value] if isinstance(symbol.numpy, bool) else [symbol.value, symbol.numpy]
    if isinstance(symbol, Array | Opaque | Unknown | Fetched):
        return [symbol.value]
    return [symbol.tag] if isinstance(symbol, Variant) else []


def rewritten(symbol: Symbol, change: Callable[[Symbol], Symbol | None]) -> Symbol:
    """A symbol with each part that `change` gives another for replaced. If none is, itself."""
    if changed := change(symbol):
        return changed
    if isinstance(symbol, Compound):
        parts = tuple(rewritten(part, change) for part in symbol.parts)
        return symbol if parts == symbol.parts else symbol.refined(parts)
    if isinstance(symbol, Variant):
        forms = {tag: rewritten(form, change) for tag, form in symbol.alternatives.items()}
        return symbol if forms == symbol.alternatives else Variant(symbol.tag, forms)
    return symbol
