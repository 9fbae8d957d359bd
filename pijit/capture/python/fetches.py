"""Fetching from live containers and instances. Each fetch checks that what it finds is of the kind
that has been seen there, and fails otherwise."""

from __future__ import annotations

import enum
import types
from collections import deque
from collections.abc import Callable, Hashable

import numpy as np

from ...backend.ir import graph
from ...backend.ir.graph import Value, new_array, new_size
from ...backend.ir.layouts import dense_type
from ...backend.records import replace
from ..breaks import Reason, Retrace, Unsupported
from ..context import Context
from ..forks import alternatives
from ..generality import FLOATS, INTEGERS
from ..identity import chosen, position_of
from ..kinds import (
    MIXED,
    Arrays,
    Either,
    Kind,
    Numbers,
    Objects,
    Rows,
    attribute_key,
    can_be_live,
    entry_key,
    fields_of,
    is_data,
    is_flat,
    keys_of,
    members_of,
    sample,
)
from ..symbols import (
    NONE,
    Array,
    Constant,
    Dict,
    Fetched,
    Key,
    List,
    LongTuple,
    Mutable,
    Opaque,
    Scalar,
    Symbol,
    Tuple,
    Variant,
    boolean,
    integer,
    map_forms,
    type_of,
)
from . import live, scalars

_GET, _PART = "operator.getitem", "tuple.__getitem__"
_CONTAINERS: dict[type, type[Mutable]] = {list: List, tuple: LongTuple, dict: Dict}


def item(context: Context, container: Symbol, key: Symbol, function: live.Callee = _GET) -> Symbol:
    holder = context.holder(container)
    assert holder
    place, kind = holder.site, context.kind_in(holder)
    if function == _GET and isinstance(key, Scalar):
        key = scalars.as_python(context, key)
        function = "list.__getitem__" if type_of(container) is list else _GET
    if isinstance(key, Constant) and type(key.value) is str:
        kinds = context.inputs.history.kinds
        if named := kinds.get(entry := kinds.entry(place, key.value)):
            place, kind = entry, named
    elif kind == MIXED and isinstance(key, Scalar) and type_of(container) is list:
        kinds = context.inputs.history.kinds
        if placed := kinds.get(entry := entry_key(place, key.value.known)):
            place, kind = entry, placed
    return _fetch(context, place, kind, function, container, key)


def listed_keys(context: Context, container: Symbol) -> Symbol:
    """A live list of what a live dict, set or deque gives a loop now."""
    holder, kinds = context.holder(container), context.inputs.history.kinds
    assert holder
    values = context.kind_in(holder)
    is_deque = type_of(container) is deque
    made = live.new_list(context, "runtime.deque_items" if is_deque else "list", container, like=[])
    kinds.note(made.site, values if is_deque else kinds.get(keys_of(holder.site)))
    return made


def attribute(context: Context, owner: Symbol, cls: type, name: str) -> Symbol:
    """One that is plain data, of the instance or of its class."""
    key = attribute_key(cls, name)
    context.outside.fetched_names.add(name)
    return _fetch(
        context,
        key,
        context.inputs.history.kinds.get(key),
        "object.__getattribute__",
        owner,
        Constant(name),
    )


def _fetch(
    context: Context, key: Hashable, kind: Kind | None, function: live.Callee, *operands: Symbol
) -> Symbol:
    if isinstance(kind, Numbers) and context.inputs.history.compares_numbers:
        raise Unsupported(Reason.OPERANDS, "is", "the numbers in a container of any length")
    # Copying a number about in lists and attributes is a few times as quick without its object.
    is_by_value = bool(context.open_loops) and function != "dict.get"
    if isinstance(kind, Numbers) and len(kind.classes) == 1 and is_by_value:
        like = next(iter(kind.classes))(1)
        return unless_nan(context, live.number(context, function, *operands, like=like))
    found = Opaque(live.made_by(context, function, *operands, keeps=False))
    taken = _taken(context, key, found, kind)
    if is_by_value:
        return taken
    return map_forms(taken, lambda x: replace(x, box=found.value) if isinstance(x, Scalar) else x)


def _taken(context: Context, key: Hashable, found: Opaque, kind: Kind | None) -> Symbol:
    if isinstance(kind, Either):
        return _one_of(context, key, found, members_of(kind))
    if kind and is_unboxed(kind):
        return unboxed(
            context, found, kind, lambda row, i, part: _fetch(context, key, part, _PART, row, i)
        )
    if not isinstance(kind, Objects) or kind == MIXED:
        raise Unsupported(Reason.MIXED)
    return _object(context, key, _expecting(context, found, kind.cls), kind.cls)


def _one_of(context: Context, key: Hashable, found: Opaque, members: list[Kind]) -> Symbol:
    """A variant, by the class. Data is unboxed in any case: from a sample, if it is not there."""
    builder, cls = context.builder, Opaque(live.made_by(context, "type", found, keeps=False))
    forms: list[tuple[Value, Symbol]] = []
    for member in (member for member in members if isinstance(member, Objects)):
        form = Opaque(found.value, "") if member.cls is str else None
        if fields_of(member.cls):  # its fields cannot be fetched from the other forms
            raise Unsupported(Reason.MIXED)
        has_it = live.number(context, "operator.is_", cls, Constant(member.cls), like=True)
        forms.append((has_it.value, form or _object(context, key, found.value, member.cls)))
    is_object = builder.any(*(test for test, _ in forms))
    if data := next(filter(is_data, members), None):
        is_there = builder.test("logical_not", is_object)
        stand_in = live.boxed(context, Constant(sample(data)))
        held = Opaque(chosen(builder, [(is_there, found.value), (is_object, stand_in)]))
        if isinstance(data, Numbers) and context.inputs.history.compares_numbers:
            raise Unsupported(Reason.MIXED)
        if isinstance(taken := _taken(context, key, held, data), Variant):
            forms += [(builder.all(is_there, t), x) for t, x in alternatives(builder, taken)]
        else:
            forms.append((is_there, taken))
    else:
        builder.check(is_object)
    if len(forms) < 2:
        raise Unsupported(Reason.MIXED)
    tag = position_of(builder, [(test, number) for number, (test, _) in enumerate(forms)])
    return Variant(tag, {number: form for number, (_, form) in enumerate(forms)})


def is_fetchable(kind: Kind) -> bool:
    if isinstance(kind, Either):
        members = members_of(kind)
        has_named = any(isinstance(m, Objects) and fields_of(m.cls) for m in members)
        return not has_named and all(map(is_fetchable, members))
    if isinstance(kind, Rows):
        return all(map(is_fetchable, kind.parts))
    return is_unboxed(kind) or (
        isinstance(kind, Objects)
        and kind != MIXED
        and (can_be_live(kind.cls) or bool(fields_of(kind.cls)))
    )


def is_unboxed(kind: Kind) -> bool:
    """Whether compiled code holds such a value, or its parts, in a form of its own."""
    if isinstance(kind, Numbers):
        return len(kind.classes) == 1 or kind.classes <= INTEGERS | FLOATS
    return not isinstance(kind, Objects) or kind.cls is str


def unboxed(
    context: Context, found: Opaque, kind: Kind, part_of: Callable[[Opaque, Symbol, Kind], Symbol]
) -> Symbol:
    """`part_of` takes a tuple, an index, and the kind of the item there."""
    if isinstance(kind, Numbers) and len(kind.classes) == 1:
        (cls,) = kind.classes
        number = live.number(context, "runtime.expect", found, Constant(cls), like=cls(1))
        return unless_nan(context, number)
    if isinstance(kind, Numbers):
        return _any_number(context, found, kind)
    if isinstance(kind, Arrays):
        return _array(context, found, kind)
    if not isinstance(kind, Rows):
        return Opaque(_expecting(context, found, str), "")
    row = Opaque(_expecting(context, found, tuple))
    _check_length(context, row, len(kind.parts))
    made = Tuple.of(*(part_of(row, integer(i), part) for i, part in enumerate(kind.parts)))
    made.identity = row
    return made


def unless_nan(context: Context, symbol: Symbol) -> Symbol:
    """Containers find a NaN by its identity, which only its object has. So one fails."""
    if isinstance(symbol, Scalar) and symbol.dtype.kind in "fc":
        context.builder.check(context.builder.test("equal", symbol.value, symbol.value))
    return symbol


def _expecting(context: Context, found: Opaque, cls: type) -> Value:
    return live.made_by(context, "runtime.expect", found, Constant(cls))


def _any_number(context: Context, found: Opaque, kind: Numbers) -> Symbol:
    is_float, is_numpy, whole, real = live.numbers(
        context, "runtime.split_number", found, like=(True, True, 1, 1.0)
    )
    unless_nan(context, real)
    forms: dict[int, Symbol] = {}
    numpy: bool | Value = is_numpy.value
    if len(origins := {issubclass(cls, np.generic) for cls in kind.classes}) == 1:
        numpy = origins.pop()
        context.builder.check(context.builder.test("equal", is_numpy.value, boolean(numpy).value))
    for tag, (classes, number) in enumerate([(INTEGERS, whole), (FLOATS, real)]):
        if classes & kind.classes:
            forms[tag] = Scalar(number.value, numpy)
    tag_value = context.builder.scalar("cast", is_float.value, dtype=whole.dtype)
    if len(forms) > 1:
        return Variant(tag_value, forms)
    context.builder.check(context.builder.test("equal", tag_value, next(iter(forms))))
    return forms.popitem()[1]


def _array(context: Context, found: Opaque, kind: Arrays) -> Symbol:
    shape = tuple(new_size() if size is None else graph.Constant(size) for size in kind.shape)
    order = range(len(shape))[::-1] if kind.is_fortran else ()
    array = new_array(dense_type(kind.dtype, shape, order), [s for s in shape if s.known is None])
    operands = [found.value, live.boxed(context, Constant(np.ndarray))]
    live.call(context, "runtime.expect", operands, [array], "read", aliases="any")
    return Array(array)


def _object(context: Context, key: Hashable, value: Value, cls: type) -> Symbol:
    if cls is types.NoneType:
        return NONE
    if fields_of(cls):
        return _named_tuple(context, Opaque(value), cls)
    if not can_be_live(cls):
        raise Unsupported(Reason.OPERANDS, "reading from a container of any length", cls.__name__)
    if not issubclass(cls, enum.Enum | tuple):
        make_all_live(context, cls)
    known = context.inputs.own(cls)
    if not isinstance(known, Constant):
        raise Unsupported(Reason.MIXED)
    made = _CONTAINERS[cls](site=(key,)) if cls in _CONTAINERS else Fetched(known, value)
    context.state.fill(made, {Key.OBJECT: Opaque(value)})
    return made


def _named_tuple(context: Context, row: Opaque, cls: type) -> Symbol:
    """Each field has a kind, as an attribute has."""
    known, kinds = context.inputs.own(cls), context.inputs.history.kinds
    keys = [attribute_key(cls, name) for name in fields_of(cls)]
    fields = [(key, kinds.get(key)) for key in keys]
    if not isinstance(known, Constant) or not all(kind and is_flat(kind) for _, kind in fields):
        raise Unsupported(Reason.MIXED)
    _check_length(context, row, len(fields))
    parts = [_fetch(context, *field, _PART, row, integer(i)) for i, field in enumerate(fields)]
    return Tuple(cls, tuple(parts), known, identity=row)


def _check_length(context: Context, row: Opaque, wanted: int) -> None:
    length = live.number(context, "tuple.__len__", row, like=0).value
    context.builder.check(context.builder.test("equal", length, wanted))


def make_all_live(context: Context, cls: type) -> None:
    """Any instance of the class may be one that is found in a live container."""
    if context.inputs.history.note_growth(id(cls)) and id(cls) in context.outside.known_classes:
        raise Retrace


def check_inherits(context: Context, owner: Symbol, name: str) -> Symbol:
    """Fail if a live instance has an attribute of its own that hides its class's."""
    has_own = live.number(context, "runtime.has_own", owner, Constant(name), like=True)
    context.builder.check(context.builder.test("logical_not", has_own.value))
    return has_own
