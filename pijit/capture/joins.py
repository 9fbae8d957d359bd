"""Where paths meet: one state that stands for several, with graph values for what differs.

A *pattern* describes a family of symbols. It starts as one symbol and widens to cover each other
that arrives. It then gives the values that a jump passes, and a symbol of the values received.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import Any

from ..backend.ir import graph
from ..backend.ir.builder import Builder
from ..backend.ir.graph import ABSENT, Value, new_array, new_size
from ..backend.ir.layouts import dense_type
from ..backend.ir.types import BOOL, INDEX, OBJECT, ArrayType, DType, Layout, ScalarType
from ..backend.records import field, frozen, replace
from ..guards import checks
from .breaks import MAX_ALTERNATIVES, MAX_OBJECT_ALTERNATIVES, Reason, Retrace, Unsupported
from .identity import Unbuilt, built_in, chosen, conditional, objects_of, position_of, references
from .outside import Outsiders
from .renaming import Names
from .state import Contents, State
from .symbols import (
    MISSING,
    OBJECTS,
    OWN,
    THREAD,
    UNWRITTEN,
    Array,
    BoundMethod,
    Compound,
    Constant,
    Dict,
    Fetched,
    Function,
    Holder,
    Instance,
    Key,
    List,
    Mutable,
    Object,
    Opaque,
    Outside,
    Pinned,
    Scalar,
    Set,
    Symbol,
    Unknown,
    Unread,
    Variant,
    Virtual,
    forms_of,
    own_values,
    within,
)


@frozen
class _Fixed:
    symbol: Symbol


@frozen
class _Number:
    dtype: DType
    numpy: bool | None  # None: either


# The objects that a virtual symbol may be: OWN, _BUILT, or symbols from before the join.
_Identities = tuple[Symbol, ...]
_BUILT = Symbol()  # a real object, which the jump passes


@frozen
class _Array:
    dtype: DType
    shape: tuple[Value | None, ...]  # None: any size
    layout: Layout
    writeable: bool
    identities: _Identities = ()


@frozen
class _Opaque:
    example: Any = field(compare=False)


@frozen
class _Fetched:
    cls: Constant


@frozen
class _Unknown:
    pass


@frozen
class _Compound:
    model: Compound
    parts: tuple[Pattern, ...]
    identities: _Identities = ()


@frozen
class _Choice:
    forms: tuple[tuple[Hashable, Pattern], ...]


_DROPPED = _Fixed(Symbol())  # a dead local whose values have no common pattern
Pattern = _Fixed | _Number | _Array | _Opaque | _Fetched | _Unknown | _Compound | _Choice


def _form(symbol: Symbol) -> Hashable:
    """Symbols of one form share a pattern. Others are the alternatives of a choice."""
    if isinstance(symbol, Pinned):
        return symbol.source
    if isinstance(symbol, Scalar):
        return symbol.dtype
    if isinstance(symbol, Array):
        return symbol.dtype, len(symbol.shape), symbol.value.array.layout.order
    if isinstance(symbol, BoundMethod) and type(symbol.parts[0]) is Object:
        return BoundMethod, symbol.parts[0]  # each function stays with its own receivers
    if isinstance(symbol, Compound):
        return symbol.form
    if isinstance(symbol, Opaque):
        return id(type(symbol.example))
    if isinstance(symbol, Fetched):
        return Fetched, id(symbol.cls.value)
    if isinstance(symbol, Unknown):
        return Unknown
    if isinstance(symbol, Constant):
        return (symbol.value,) if type(symbol.value) is str else id(symbol.value)
    return symbol


def _is_cheap(form: Hashable) -> bool:
    """Whether it is of an object from outside, a fetched one or a method."""
    head = form[0] if type(form) is tuple else None
    return type(form) is Object or head is BoundMethod or head is Fetched


def _is_same(one: Symbol, other: Symbol) -> bool:
    if isinstance(one, Scalar) and isinstance(other, Scalar):
        return (one.value, one.numpy) == (other.value, other.numpy)
    if isinstance(one, Opaque | Unknown) and isinstance(other, Opaque | Unknown):
        return one.value is other.value
    return one is other or (isinstance(one, Constant) and _form(one) == _form(other))


def _expected_to_grow(earlier: Iterable[Pattern], array: Array) -> Array:
    """One that was empty and has got a row will get more, and one row would be a form apart."""
    layout = array.value.array.layout
    for old in (p.symbol for p in earlier if isinstance(p, _Fixed)):
        if isinstance(old, Array) and len(old.shape) == len(array.shape):
            pairs = list(zip(old.shape, array.shape, strict=True))
            shape = [new_size() if (a.known, b.known) == (0, 1) else b for a, b in pairs]
            if tuple(shape) != array.shape and layout.dense and layout.is_c_ordered:
                return Array(Value(dense_type(array.dtype, shape)))
    return array


def _is_timeless(pattern: Pattern) -> bool:
    """Whether it is one symbol, which means the same in any trace of a loop."""
    if not isinstance(pattern, _Fixed):
        return False
    if isinstance(symbol := pattern.symbol, Scalar) and isinstance(symbol.numpy, bool):
        return bool(symbol.source) or symbol.value.known is not None
    return bool(symbol.source) or isinstance(symbol, Constant) or symbol in (MISSING, UNWRITTEN)


def _has_identity(symbol: Virtual) -> bool:
    """Whether a join that takes it apart has to say which object it is."""
    return symbol.is_virtual or (isinstance(symbol, Compound) and symbol.source is not None)


def _exists(holder: Holder, state: State) -> bool:
    return holder in state.heap or holder in (THREAD, OBJECTS) or isinstance(holder, Outside)


class Join:
    """The pattern of a whole state. Values made after `mark` are out of scope at the join."""

    def __init__(self, outside: Outsiders, state: State, mark: int, is_loop: bool = False) -> None:
        self.is_loop = is_loop
        self.has_skipped = False  # a form that has arrived, so that its jump cannot be finished
        self._may_skip = False
        self.outside, self.inputs, self.mark = outside, outside.inputs, mark
        self.names = Names(mark)
        self._named: dict[State, State] = {}
        self._references: Counter[Symbol] | None
        self._unwritten: dict[tuple[Holder, Hashable], Symbol] = {}
        self._covered, self._has_new_identities, self._has_fetched = [state], False, False
        self.model = state = self._arriving(state)
        self.patterns = [self._start(symbol) for symbol in state.frame.slots + state.frame.stack]
        self.heap: dict[Holder, dict[Hashable, Pattern]] = {
            holder: {key: self._start(self._held(holder, contents, key)) for key in contents}
            for holder, contents in state.heap.items()
        }

    def _arriving(self, state: State) -> State:
        """With its new objects named. What a dead local was given is passed on with no guard."""
        self._arrival, self._built, self._references = state, built_in(state), None
        if state not in self._named:
            self._named[state] = self.names.applied(state)
        state = self._named[state].copy()
        if any(isinstance(holder, Fetched) for holder in state.heap):
            self._has_fetched = True
            state.heap = {h: c for h, c in state.heap.items() if not isinstance(h, Fetched)}
        frame = state.frame
        if self._built:
            older = (root for root in self._built if self._is_older(root) and self._count(root))
            state.fill(OBJECTS, {root: self._built[root] for root in older})
        for slot, symbol in enumerate(frame.slots):
            if isinstance(symbol, Unread) and not frame.flow.is_read(slot, frame.index):
                frame.slots[slot] = self.inputs.never_read(symbol)
        return state

    def _is_older(self, root: Any) -> bool:
        return bool(root.serial < self.mark)

    def _count(self, root: Any) -> int:
        """The references to it in the arriving state."""
        if self._references is None:
            self._references = references(self._arrival)
        return self._references[root]

    def _identity(self, found: Symbol) -> Symbol:
        """What the join keeps of one of the objects that an arriving symbol may be."""
        if isinstance(found, Unbuilt):
            return found.root if self._is_older(found.root) and self._count(found.root) > 1 else OWN
        if isinstance(found, Array):
            return OWN
        return self.inputs.classified(found) if found.source else _BUILT

    def _identities(self, known: _Identities, symbol: Virtual) -> _Identities:
        found = map(self._identity, forms_of(objects_of(symbol, self._built)))
        return tuple(dict.fromkeys((*known, *found)))

    def loosen(self, slots: set[int]) -> None:
        """Expect the numbers in these slots to change, which saves a trace of the loop."""
        frame = self.model.frame
        is_anonymous = not frame.is_users or frame.flow.code.co_varnames[:1] == (".0",)
        for slot in slots:
            symbol = frame.slots[slot]
            if is_anonymous and self.model.callers and not frame.flow.is_live(slot, frame.index):
                frame.forget(slot)  # of a polyfill or a comprehension
                self.patterns[slot] = _DROPPED
                continue
            if frame.flow.is_read(slot, frame.index):
                symbol = self.inputs.classified(symbol)
                self.patterns[slot] = self._start(symbol)
            if isinstance(symbol, Scalar | Variant):
                self.patterns[slot] = self._loose(symbol)

    def expect_integer(self, slot: int) -> None:
        """Expect each iteration to leave one in this slot, which may save a trace."""
        state = self.model.copy()
        state.frame.slots[slot] = Scalar(Value(INDEX))
        self.widen(state)

    def _loose(self, symbol: Symbol) -> Pattern:
        """A variant is what an enclosing loop carries. If it were not expected to change here too,
        each level of a nest would double the number of traces."""
        if not isinstance(symbol, Variant):
            return self._general(symbol)
        return _Choice(
            tuple(
                (
                    _form(a),
                    self._start(a) if a.source or isinstance(a, Function) else self._general(a),
                )
                for a in self._alternatives(symbol).values()
            )
        )

    def learn_from(self, earlier: Join) -> None:
        """Expect what changed when this loop was traced before, in an earlier trace of an
        enclosing one. That saves a trace at each level of a nest."""
        state, count = self.model.copy(), len(self.model.frame.slots)
        for slot, pattern in enumerate(earlier.patterns[:count]):
            if pattern is _DROPPED:
                self.patterns[slot] = pattern
            elif self._is_portable(pattern):
                state.frame.slots[slot] = _instantiate(pattern, [])
        for holder, patterns in earlier.heap.items():
            held = state.heap.get(holder, {})
            if _exists(holder, state) and held.keys() <= patterns.keys():
                state.fill(
                    holder,
                    {
                        key: _instantiate(p, [])
                        if self._is_portable(p)
                        else held.get(key, UNWRITTEN)
                        for key, p in patterns.items()
                    },
                )
        self.widen(state)
        self._learn_instances(earlier)

    def _learn_instances(self, earlier: Join) -> None:
        """Expect new instances, which hold only data, in the locals that had them."""
        state, twins = self.model.copy(), dict[Symbol, Instance]()
        for slot, pattern in enumerate(earlier.patterns[: len(state.frame.slots)]):
            forms = [p for _, p in pattern.forms] if isinstance(pattern, _Choice) else [pattern]
            for made in (form.symbol for form in forms if isinstance(form, _Fixed)):
                if not (type(made) is Instance and earlier.names.is_new(made)):
                    continue
                held = earlier.heap.get(made, {})
                if held and all(self._is_portable(p) or _is_timeless(p) for p in held.values()):
                    twin = twins.setdefault(made, replace(made, serial=graph.next_serial()))
                    state.fill(twin, {key: _instantiate(p, []) for key, p in held.items()})
                    state.frame.slots[slot] = twin
        if twins:
            self.widen(state)

    def _is_portable(self, pattern: Pattern) -> bool:
        """Whether it stands for many symbols, and refers to no value of the trace that made it."""
        if isinstance(pattern, _Choice):
            return all(self._is_portable(p) or _is_timeless(p) for _, p in pattern.forms)
        if isinstance(pattern, _Array):
            return all(
                not s or s.known is not None or self.inputs.is_input(s) for s in pattern.shape
            )
        return isinstance(pattern, _Number | _Fetched)

    def widen(self, state: State) -> bool:
        """Cover one more state. Gives whether anything changed."""
        before = self.patterns[:], dict(self.heap)
        self._covered.append(state)
        self._may_skip = self.is_loop and not self.has_skipped  # the next trace must be covered
        self._cover(state)
        self._settle_identities()
        return before != (self.patterns, self.heap)

    def _settle_identities(self) -> None:
        """A pattern that has become general learns its identities from every state covered."""
        while self._has_new_identities:
            self._has_new_identities = False
            for state in self._covered:
                self._cover(state)

    def _cover(self, state: State) -> None:
        frame, state = self.model.frame, self._arriving(state)
        for position, symbol in enumerate(state.frame.slots + state.frame.stack):
            try:
                self.patterns[position] = self._widen(self.patterns[position], symbol)
            except Unsupported:
                if position >= len(frame.slots) or frame.flow.is_needed(position, frame.index):
                    raise
                frame.forget(position)
                self.patterns[position] = _DROPPED
        for holder in {**self.heap, **state.heap}:
            if _exists(holder, state):
                self.heap[holder] = self._widen_contents(holder, state.heap.get(holder, {}))

    def _widen_contents(self, holder: Holder, contents: Contents) -> dict[Hashable, Pattern]:
        if holder not in (*self.heap, THREAD, OBJECTS) and isinstance(holder, Mutable):
            return {key: self._start(symbol) for key, symbol in contents.items()}
        old, patterns = self.heap.get(holder, {}), {}
        classes = {key: type(key) for key in old}
        if any(classes.get(key, type(key)) is not type(key) for key in contents):  # 1 and 1.0
            raise Unsupported(Reason.UNSTABLE)
        for key in old if list(old) == list(contents) else self._merged_keys(holder, old, contents):
            pattern = old.get(key) or self._start(self._held(holder, {}, key))
            patterns[key] = self._widen(pattern, self._held(holder, contents, key))
            is_static = key is Key.WHOLE and isinstance(holder, List | Set | Outside)
            if (is_static or key is Key.OBJECT) and isinstance(patterns[key], _Choice):
                raise self.outside.make_live(holder)
        return patterns

    def _merged_keys(
        self, holder: Holder, old: Iterable[Hashable], arriving: Iterable[Hashable]
    ) -> list[Hashable]:
        """An order for the keys of both that keeps the order in which each gained them."""
        merged, position = list(old), 0
        for key in arriving:
            if isinstance(key, Key | Symbol) or (
                isinstance(holder, Outside) and self.outside.has(holder, key)
            ):
                merged += [key] * (key not in merged)
                continue
            if key not in merged:
                merged.insert(position, key)
            if merged.index(key) < position:
                raise Unsupported(Reason.UNSTABLE)
            position = merged.index(key) + 1
        if isinstance(holder, Outside):
            for key in merged:
                if not isinstance(key, Key) and self.outside.has(holder, key):
                    self.inputs.guard(checks.exists(self.outside.source_of(holder, key)))
        return merged

    def _held(self, holder: Holder, contents: Contents, key: Hashable) -> Symbol:
        """Where one path has not written, what the graph has read there stands for that."""
        if (held := contents.get(key, UNWRITTEN)) is not UNWRITTEN:
            return held
        initial = holder.initial.get(key, MISSING) if isinstance(holder, Outside) else MISSING
        return self._unwritten.setdefault(
            (holder, key), UNWRITTEN if initial is MISSING else initial
        )

    def _is_visible(self, value: Value) -> bool:
        return value.serial < self.mark or self.inputs.is_input(value)

    def _start(self, symbol: Symbol) -> Pattern:
        if symbol.source or symbol is MISSING:
            return _Fixed(symbol)
        return _Fixed(symbol) if all(map(self._lasts, within(symbol))) else self._general(symbol)

    def _lasts(self, part: Symbol) -> bool:
        """Whether it means the same after the join."""
        is_new = isinstance(part, Virtual) and not self._is_older(part)
        if is_new and isinstance(part, Virtual) and (part.identity or part in self._built):
            return False
        return all(map(self._is_visible, own_values(part)))

    def _general(self, symbol: Symbol) -> Pattern:
        if isinstance(symbol, Scalar) and not isinstance(symbol, Pinned):
            return _Number(symbol.dtype, symbol.numpy if isinstance(symbol.numpy, bool) else None)
        if isinstance(symbol, Virtual):
            self._has_new_identities |= _has_identity(symbol)
        if isinstance(symbol, Array):
            shape = tuple(size if self._is_visible(size) else None for size in symbol.shape)
            return _Array(symbol.dtype, shape, symbol.value.array.layout, symbol.writeable)
        if isinstance(symbol, Opaque):
            return _Opaque(symbol.example)
        if isinstance(symbol, Fetched):
            return _Fetched(symbol.cls)
        if isinstance(symbol, Unknown):
            return _Unknown()
        if isinstance(symbol, Compound):
            return _Compound(symbol, tuple(map(self._start, symbol.parts)))
        if isinstance(symbol, Variant):
            return _Choice(
                tuple((_form(a), self._start(a)) for a in self._alternatives(symbol).values())
            )
        return _Fixed(symbol)

    def _alternatives(self, symbol: Symbol) -> dict[int, Symbol]:
        if not isinstance(symbol := self.inputs.classified(symbol), Variant):
            return {0: symbol}
        forms = {tag: self.inputs.classified(form) for tag, form in symbol.alternatives.items()}
        nested = (form.source for form in forms.values() if isinstance(form, Variant))
        self.inputs.generality.fix_classes(filter(None, nested))
        return forms

    def _widen(self, pattern: Pattern, symbol: Symbol) -> Pattern:
        if pattern is _DROPPED or (isinstance(pattern, _Fixed) and pattern.symbol is symbol):
            return pattern
        forms = dict(self._forms(pattern))
        for alternative in self._alternatives(symbol).values():
            if self._may_skip and isinstance(alternative, Array):
                expected = _expected_to_grow(forms.values(), alternative)
                self.has_skipped |= expected is not alternative
                alternative = expected
            form = _form(alternative)
            forms[form] = (
                self._absorb(forms[form], alternative)
                if form in forms
                else self._start(alternative)
            )
        objects = sum(map(_is_cheap, forms))
        if len(forms) - min(objects, MAX_OBJECT_ALTERNATIVES) > MAX_ALTERNATIVES:
            for container in (form for form in forms if isinstance(form, List | Set | Dict)):
                if isinstance(self.outside.make_live(container), Retrace):
                    raise Retrace
            raise Unsupported(Reason.UNSTABLE)
        return _Choice(tuple(forms.items())) if len(forms) > 1 else forms.popitem()[1]

    def _forms(self, pattern: Pattern) -> Sequence[tuple[Hashable, Pattern]]:
        match pattern:
            case _Choice():
                return pattern.forms
            case _Fixed():
                return [(_form(a), _Fixed(a)) for a in self._alternatives(pattern.symbol).values()]
            case _Number():
                return [(pattern.dtype, pattern)]
            case _Array():
                return [((pattern.dtype, len(pattern.shape), pattern.layout.order), pattern)]
            case _Opaque():
                return [(id(type(pattern.example)), pattern)]
            case _Fetched():
                return [((Fetched, id(pattern.cls.value)), pattern)]
            case _Unknown():
                return [(Unknown, pattern)]
            case _Compound():
                return [(_form(pattern.model), pattern)]

    def _absorb(self, pattern: Pattern, symbol: Symbol) -> Pattern:
        """Widen a pattern by a symbol of its own form."""
        if isinstance(pattern, _Fixed):
            if _is_same(pattern.symbol, symbol):
                return pattern
            pattern = self._general(pattern.symbol)
        if isinstance(pattern, _Opaque | _Fetched | _Unknown):
            return pattern
        if isinstance(pattern, _Number) and isinstance(symbol, Scalar):
            return pattern if pattern.numpy is symbol.numpy else replace(pattern, numpy=None)
        if isinstance(pattern, _Array) and isinstance(symbol, Array):
            one, other = pattern.layout, symbol.value.array.layout
            shape = tuple(
                a if a == b else None for a, b in zip(pattern.shape, symbol.shape, strict=True)
            )
            layout = Layout(one.order, one.dense and other.dense, one.unit and other.unit)
            identities, writeable = pattern.identities, pattern.writeable and symbol.writeable
            if identities or symbol.is_virtual:
                self._has_new_identities |= not identities
                identities = self._identities(identities, symbol)
            return _Array(pattern.dtype, shape, layout, writeable, identities)
        assert isinstance(pattern, _Compound) and isinstance(symbol, Compound)
        parts = tuple(map(self._widen, pattern.parts, symbol.parts))
        identities = self._identities(pattern.identities, symbol) if _has_identity(symbol) else ()
        return _Compound(pattern.model, parts, identities)

    def operands(self, builder: Builder, state: State) -> list[Value]:
        """What a jump passes to arrive from this state."""
        self._settle_identities()
        state = self._arriving(state)
        symbols = state.frame.slots + state.frame.stack
        pairs: list[tuple[Pattern, Symbol | None]] = list(zip(self.patterns, symbols, strict=True))
        for holder, patterns in self.heap.items():
            exists, contents = _exists(holder, state), state.heap.get(holder, {})
            pairs += [
                (p, self._held(holder, contents, key) if exists else None)
                for key, p in patterns.items()
            ]
        return [
            value for pattern, symbol in pairs for value in self._flatten(builder, pattern, symbol)
        ]

    def _flatten(
        self, builder: Builder, pattern: Pattern, symbol: Symbol | None
    ) -> Iterator[Value]:
        if isinstance(pattern, _Fixed):
            return
        if symbol is None:
            receivers: list[Value] = []
            _instantiate(pattern, receivers)
            yield from (
                graph.Constant(0, r.dtype) if isinstance(r.type, ScalarType) else ABSENT
                for r in receivers
            )
            return
        symbol = self.inputs.classified(symbol)
        if isinstance(pattern, _Choice):
            yield from self._flatten_choice(builder, pattern, symbol)
        elif isinstance(pattern, _Compound) and isinstance(symbol, Compound):
            for part_pattern, part in zip(pattern.parts, symbol.parts, strict=True):
                yield from self._flatten(builder, part_pattern, part)
        elif isinstance(pattern, _Number) and isinstance(symbol, Scalar):
            yield from (symbol.value, symbol.flag) if pattern.numpy is None else (symbol.value,)
        else:
            assert isinstance(symbol, Array | Opaque | Fetched | Unknown)
            yield symbol.value
        if isinstance(pattern, _Array | _Compound) and pattern.identities:
            yield from self._flatten_identity(builder, pattern.identities, symbol)

    def _flatten_identity(
        self, builder: Builder, identities: _Identities, symbol: Symbol
    ) -> Iterator[Value]:
        if identities[1:] or _BUILT in identities:
            found = conditional(builder, objects_of(symbol, self._built))
        if identities[1:]:
            tags = [(test, identities.index(self._identity(x))) for test, x in found]
            yield position_of(builder, tags)
        if _BUILT in identities:
            built = [(test, x.value) for test, x in found if isinstance(x, Opaque)]
            yield chosen(builder, built) if built else ABSENT

    def _flatten_choice(
        self, builder: Builder, pattern: _Choice, symbol: Symbol
    ) -> Iterator[Value]:
        positions = {form: position for position, (form, _) in enumerate(pattern.forms)}
        alternatives = self._alternatives(symbol)
        moves = {tag: positions[_form(alternative)] for tag, alternative in alternatives.items()}
        tag: Value = graph.Constant(next(iter(moves.values())))
        if isinstance(symbol, Variant) and all(old == new for old, new in moves.items()):
            tag = symbol.tag
        elif isinstance(symbol, Variant):
            for old, new in list(moves.items())[1:]:
                tag = builder.scalar("where", builder.test("equal", symbol.tag, old), new, tag)
        yield tag
        present = {moves[old]: alternative for old, alternative in alternatives.items()}
        for position, (_, alternative_pattern) in enumerate(pattern.forms):
            yield from self._flatten(builder, alternative_pattern, present.get(position))

    def instantiate(self) -> tuple[State, list[Value]]:
        """The state after the join, and the values that it receives."""
        self._settle_identities()
        receivers: list[Value] = []
        symbols = [_instantiate(pattern, receivers) for pattern in self.patterns]
        heap = {
            holder: {key: _instantiate(pattern, receivers) for key, pattern in patterns.items()}
            for holder, patterns in self.heap.items()
        }
        count = len(self.model.frame.slots)
        frame = self.model.frame.with_symbols(symbols[:count], symbols[count:])
        state = State(self.model.callers, frame, heap)
        has_fetched = self._has_fetched or any(value.type == OBJECT for value in receivers)
        for symbol in list(state.reachable(symbols)) if has_fetched else ():
            if isinstance(symbol, Fetched):
                state.fill(symbol, {Key.OBJECT: Opaque(symbol.value)})
        return state, receivers


def _instantiate(pattern: Pattern, receivers: list[Value]) -> Symbol:
    def receive(value: Value) -> Value:
        receivers.append(value)
        return value

    def receive_tag(count: int) -> Value:
        tag = receive(Value(INDEX))
        tag.low, tag.high = 0, count - 1
        return tag

    def identity(identities: _Identities) -> Symbol | None:
        tag = receive_tag(len(identities)) if identities[1:] else None
        forms = [Opaque(receive(Value(OBJECT))) if x is _BUILT else x for x in identities]
        return Variant(tag, dict(enumerate(forms))) if tag else next(iter(forms), None)

    match pattern:
        case _Fixed():
            return MISSING if pattern is _DROPPED else pattern.symbol
        case _Number():
            value = receive(Value(ScalarType(pattern.dtype)))
            return Scalar(
                value, receive(Value(ScalarType(BOOL))) if pattern.numpy is None else pattern.numpy
            )
        case _Array():
            shape = tuple(size or new_size() for size in pattern.shape)
            bound = [size for size, known in zip(shape, pattern.shape, strict=True) if not known]
            array = new_array(ArrayType(pattern.dtype, shape, pattern.layout), bound)
            receive(array)
            return Array(array, pattern.writeable, identity=identity(pattern.identities))
        case _Opaque():
            return Opaque(receive(Value(OBJECT)), pattern.example)
        case _Fetched():
            return Fetched(pattern.cls, receive(Value(OBJECT)))
        case _Unknown():
            return Unknown(receive(Value(OBJECT)))
        case _Compound():
            parts = tuple(_instantiate(p, receivers) for p in pattern.parts)
            return pattern.model.with_parts(parts, identity(pattern.identities))
        case _Choice():
            tag = receive_tag(len(pattern.forms))
            return Variant(
                tag, {i: _instantiate(p, receivers) for i, (_, p) in enumerate(pattern.forms)}
            )
