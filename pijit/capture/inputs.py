"""Turns objects from outside into symbols, graph inputs and guards."""

from __future__ import annotations

import enum
import types
from collections.abc import Hashable
from typing import Any

import numpy as np

from ..backend.ir import graph
from ..backend.ir.graph import Value, new_array, new_size
from ..backend.ir.layouts import layout_of
from ..backend.ir.types import OBJECT, ArrayType, ScalarType, is_native
from ..guards import checks
from ..guards.checks import Guard
from ..guards.sources import Attribute, ClassOf, Code, Image, Item, Literal, Source
from .breaks import MAX_UNROLLED, Reason, Unsupported
from .device_arrays import DeviceArrays
from .generality import Generality
from .history import History
from .kinds import is_named_tuple
from .mixed_numbers import MixedNumbers
from .numpy.names import numpy_name
from .numpy.scipy_names import routine_of
from .symbols import (
    PYTHON_DTYPES,
    Array,
    BoundMethod,
    Constant,
    Object,
    Outside,
    Pinned,
    Range,
    Scalar,
    Slice,
    Symbol,
    Tuple,
    Unknown,
    Unread,
    literal,
)

_MOST_AXES = 32
_SAMPLE = 256  # elements of an input that are searched for infinity and NaN
_SINGLETONS = (
    type(None),
    type(...),
    type(NotImplemented),
    bool,
    np.bool_,
    types.CodeType,
    np.ufunc,
)


class Inputs:
    def __init__(self, history: History) -> None:
        self.history, self.generality = history, Generality(history)
        self.guards: dict[Hashable, Guard] = {}
        self.values: dict[Value, Source] = {}  # the graph's inputs
        self.prologue: list[graph.Node] = []  # takes Python's numbers out of their boxes
        self.mixed = MixedNumbers(self.generality)
        self.examples: dict[Value, np.ndarray[Any, Any]] = {}
        self.windows: set[Value] = set()  # arrays whose elements overlap
        self.tested: dict[Value, Source] = {}  # where guards find each array, or its stand-in
        self.on_device = None if history.device == "cpu" else DeviceArrays()
        self.maps: dict[Source, np.memmap[Any, Any]] = {}  # those that are looked through
        self.written_maps: set[Source] = set()
        self._are_aligned = False  # all arrays, as traced code has been told
        self.has_special_values = False  # infinity or NaN
        self._symbols: dict[Source, Symbol] = {}
        self._passed: dict[Source | None, Symbol] = {}
        self._objects: dict[Source, Value] = {}
        self._classes: dict[int, Source] = {}  # by address
        self._sizes: dict[int, Value] = {}  # varying sizes that are equal now are taken to stay so

    def guard(self, guard: Guard) -> None:
        self.guards.setdefault(guard.key, guard)

    def needed_guards(self) -> list[Guard]:
        """Any other guard on a source also tests that it exists. The one on floating-point errors
        comes first, since it may run Python code, and so let another thread change what is read."""
        tested = {guard.source for guard in self.guards.values() if guard.step}
        needed = [g for g in self.guards.values() if g.step or g.source not in tested]
        return sorted(needed, key=lambda g: not (g.step and g.step.code == Code.FLOAT_POLICY))

    def is_input(self, value: Value) -> bool:
        """Whether it exists from the graph's start, however late it was first read."""
        return (value.binder or value) in self.values or value.node in self.prologue

    def resolve(self, symbol: Symbol) -> Symbol:
        """A symbol that can be looked into."""
        if isinstance(symbol, Unknown):
            raise Unsupported(Reason.UNKNOWN)
        return self.classified(symbol)

    def classified(self, symbol: Symbol) -> Symbol:
        if not isinstance(symbol, Unread):
            return symbol
        assert symbol.source
        if symbol.source not in self._symbols and not self.history.compares_numbers:
            classes = self.generality.classes_of(symbol.source, symbol.example)
            if len(classes) > 1:
                self._symbols[symbol.source] = self.mixed.read(self, symbol, classes)
        return self.read(symbol.source, symbol.example)

    def never_read(self, symbol: Unread) -> Symbol:
        return self._passed.setdefault(symbol.source, Symbol(source=symbol.source))

    def read(self, source: Source, value: Any) -> Symbol:
        if source not in self._symbols:
            symbol = self._symbols[source] = self._classify(source, value)
            symbol.source = source
        return self._symbols[source]

    def attribute(self, owner: Symbol, name: str) -> Symbol:
        """Read an attribute that the caller knows to be plain data."""
        assert isinstance(owner, Object) and owner.source
        return self.read(Attribute(owner.source, name), getattr(owner.example, name))

    def class_source(self, instance: Source, cls: type) -> Source:
        """The instance's guard fixes its class. All of one class share a source, and so methods."""
        own = ClassOf(instance)
        if (first := self._classes.setdefault(id(cls), own)) != own:
            self.guard(checks.is_alias(own, first))
        return first

    def own(self, value: Any) -> Symbol:
        """An object that is Python's or pijit's own, or a member of an enum, and so is known."""
        known = literal(value)
        is_plain = not isinstance(known, Constant) or type(value) in (str, bytes, type(None))
        return known if is_plain else self.read(Literal(value), value)

    def items(self, source: Source, sequence: Any) -> tuple[Symbol, ...]:
        """The items of a short list or tuple."""
        self.guard(checks.has_length(source, len(sequence)))
        return tuple(Unread(item, source=Item(source, i)) for i, item in enumerate(sequence))

    def as_object(self, symbol: Symbol | Outside) -> Value:
        """An outside object as an operand of a host operation."""
        assert symbol.source
        if symbol.source not in self._objects:
            self._objects[symbol.source] = self._input(Value(OBJECT), symbol.source)
        return self._objects[symbol.source]

    def constant(self, scalar: Scalar, what: str) -> Any:
        """The value of a number that has to be known. An input is fixed by a guard."""
        if scalar.value.known is not None:
            return scalar.value.known
        if scalar.source is None:
            raise Unsupported(Reason.NOT_CONSTANT, what)
        self.guard(checks.equals(scalar.source, scalar.example))
        return graph.Constant(scalar.example, scalar.dtype).known

    def fixed(self, symbol: Symbol) -> Symbol:
        """A string that has varied, as a constant after all. Anything else is left as it is."""
        if isinstance(symbol, Object) and type(symbol.example) is str and symbol.source:
            self.guard(checks.equals(symbol.source, symbol.example))
            return Constant(symbol.example, source=symbol.source)
        return symbol

    def assume_alignment(self) -> bool:
        """Guard that all arrays are aligned, also those yet to be read. Gives whether they are."""
        if all(example.flags.aligned for example in self.examples.values()):
            self._are_aligned = True
            for source in self.tested.values():
                self.guard(checks.is_aligned(source))
        return self._are_aligned

    def _input(self, value: Value, source: Source) -> Value:
        self.values[value] = source
        return value

    def _classify(self, source: Source, value: Any) -> Symbol:
        cls = type(value)
        if cls is np.ndarray and not (obstacle := self._obstacle(source, value)):
            return self._array(source, value, source)
        if self.on_device and (described := self.on_device.describe(source, value)):
            self.guard(checks.has_type(source, cls))
            array = self._array(source, *described)
            self.on_device.inputs.append(array.value)
            return array
        is_toggled = cls in (bool, np.bool_) and self.generality.truth_varies(source, value)
        if (cls in _SINGLETONS and not is_toggled) or _is_fixed_callable(value):
            self.guard(
                checks.is_same(source, value, getattr(value, "__name__", None) or repr(value))
            )
            known = literal(value)
            return known if isinstance(known, Scalar) else Constant(value)
        is_number = cls in PYTHON_DTYPES or issubclass(cls, np.number | np.bool_)
        if is_number and isinstance(known := literal(value), Scalar):
            return self._number(source, value, known)
        if issubclass(cls, np.dtype) or (cls is str and not self.history.varies(source, value)):
            self.guard(checks.equals(source, value))
            return Constant(value)
        if checks.has_version(cls):
            self.guard(checks.has_type(source, cls))
        else:  # that is all that is ever concluded of it
            self.guard(checks.is_other(source, None, "None"))
        outside = Object(value, source=source)
        if cls is np.ndarray:  # so that other arrays get a version of their own
            self._guard_path(source, value, obstacle)
        if cls is tuple and len(value) <= MAX_UNROLLED:
            return Tuple.of(*self.items(source, value))
        if is_named_tuple(cls) and isinstance(known := self.read(ClassOf(source), cls), Constant):
            return Tuple(cls, self.items(source, value), known)
        if cls is range or cls is slice:
            parts = tuple(self.attribute(outside, name) for name in ("start", "stop", "step"))
            if cls is slice or all(isinstance(part, Scalar) for part in parts):
                return (Slice if cls is slice else Range)(cls, parts)
        if cls is types.MethodType:
            parts = self.attribute(outside, "__func__"), self.attribute(outside, "__self__")
            return BoundMethod(cls, parts)
        return outside

    def _obstacle(self, source: Source, array: np.ndarray[Any, Any]) -> tuple[str, ...]:
        """The path to an attribute that keeps an array from being compiled for, if one does."""
        flags = array.flags
        if not is_native(array.dtype):
            return "dtype", "num" if array.dtype.isnative else "isnative"
        may_be_unaligned = (flags.forc or _is_field(source)) and not self._are_aligned
        if not flags.aligned and (not may_be_unaligned or source in self.history.must_be_aligned):
            return "flags", "aligned"
        return ("ndim",) if array.ndim > _MOST_AXES else ("flags", "num") if flags.num < 0 else ()

    def _guard_path(self, source: Source, value: Any, path: tuple[str, ...]) -> None:
        for name in path:
            source, value = Attribute(source, name), getattr(value, name)
        self.guard(checks.equals(source, value))

    def _number(self, source: Source, value: Any, known: Scalar) -> Symbol:
        is_fixed = known.dtype.kind in "iu" and not self.generality.integer_varies(source, value)
        if is_fixed and not (self.history.compares_numbers and not _is_shared(value)):
            self.guard(checks.equals(source, value))
            return known
        cls = type(value)
        self.guard(checks.is_int64(source) if cls is int else checks.has_type(source, cls))
        number = self._input(Value(ScalarType(known.dtype, python=cls in PYTHON_DTYPES)), source)
        number = self.unboxed(number) if cls in PYTHON_DTYPES else number
        is_pinned = self.history.compares_numbers or value != value  # NaN is found by its identity
        return (Pinned if is_pinned else Scalar)(number, known.numpy, value)

    def unboxed(self, number: Value) -> Value:
        self.prologue.append(graph.make("copy", [number], ScalarType(number.dtype)))
        return self.prologue[-1].result

    def _array(self, source: Source, array: np.ndarray[Any, Any], tested: Source) -> Array:
        """For a device's array, what guards test is a stand-in whose elements cannot be read."""
        shape: list[Value] = []
        codes, bound = [], []
        for axis, size in enumerate(array.shape):
            if self.generality.size_varies(source, array.shape, axis):
                if size not in self._sizes:
                    bound.append(self._sizes.setdefault(size, new_size(least=2)))
                shape.append(self._sizes[size])
                codes.append(-1 - list(self._sizes).index(size))
            else:
                shape.append(graph.Constant(size))
                codes.append(size)
        layout, writeable = layout_of(array), array.flags.writeable
        apart = _keeps_elements_apart(array, layout.order)
        spacing = {"dense": layout.dense, "unit": layout.unit, "apart": apart}
        self.guard(
            checks.is_array(
                tested, array.dtype, codes, layout.order, writeable=writeable, **spacing
            )
        )
        if self._are_aligned or not (layout.dense or _is_field(source)):
            self.guard(checks.is_aligned(tested))
        value = self._input(new_array(ArrayType(array.dtype, tuple(shape), layout), bound), source)
        self.examples[value], self.tested[value] = array, tested
        if array.dtype.kind in "fc" and tested is source:
            sample = array.flat[:: max(array.size // _SAMPLE, 1) | 1]
            self.has_special_values |= not np.isfinite(sample).all()
        if not apart:
            self.windows.add(value)
        is_broadcast = array.size and len(layout.order) < sum(size != 1 for size in array.shape)
        return Array(value, writeable and apart and not is_broadcast)

    def overlapping_groups(self) -> list[list[Value]]:
        """The input arrays, in groups that overlap no other group now."""
        bounds = {value: np.lib.array_utils.byte_bounds(a) for value, a in self.examples.items()}
        groups: list[list[Value]] = []
        end = 0
        for value in sorted(bounds, key=bounds.__getitem__):
            if bounds[value][0] >= end:
                groups.append([])
            groups[-1].append(value)
            end = max(end, bounds[value][1])
        return groups


def _keeps_elements_apart(array: np.ndarray[Any, Any], order: tuple[int, ...]) -> bool:
    span = array.itemsize
    for axis in reversed(order if array.size else ()):
        if abs(array.strides[axis]) < span:
            return False
        span += (array.shape[axis] - 1) * abs(array.strides[axis])
    return True


def _is_field(source: Source) -> bool:
    """Of records, which are often packed. Only `covers.py` makes use of one that is not aligned."""
    return isinstance(source, Image) and isinstance(source.parent, Image)


def is_plain_key(key: Any) -> bool:
    """Whether it hashes and compares by its value, or is a member of an enum."""
    cls = type(key)
    if cls is tuple:
        return all(map(is_plain_key, key))
    if cls in (int, bool, float) or isinstance(literal(key), Scalar):
        return bool(key == key)
    return cls in (str, bytes, type(None)) or issubclass(cls, enum.Enum)


def _is_fixed_callable(value: Any) -> bool:
    """Whether it is a class, or a function of NumPy's or of an extension module's."""
    if type(value) is types.BuiltinFunctionType and isinstance(value.__self__, types.ModuleType):
        return True
    if type(value) in (types.WrapperDescriptorType, types.MethodDescriptorType) or any(
        value is new for new in (object.__new__, tuple.__new__)
    ):
        return True
    is_class = issubclass(type(value), type) and checks.has_version(value)
    return is_class or bool(numpy_name(value) or routine_of(value))


def _is_shared(number: Any) -> bool:
    """Whether CPython has only one object of this value."""
    return type(number) is int and -5 <= number <= 256
