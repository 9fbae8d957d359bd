"""Live objects: those that exist while compiled code runs, because only it knows their contents.

It calls CPython's own functions on them, at once and in order. `fetches.py` reads from them.
"""

from __future__ import annotations

import collections
import functools
import itertools
import math
from collections.abc import Callable, Collection, Hashable, Sequence
from typing import Any

import numpy as np

from ...backend.accesses import callee_of
from ...backend.ir import graph
from ...backend.ir.graph import Value
from ...backend.ir.types import OBJECT, ScalarType
from ...guards.checks import dies_unseen
from ...guards.sources import Literal
from .. import heap
from ..breaks import (
    MAX_UNROLLED,
    MAX_UNROLLED_OBJECTS,
    SHORT_LOOP,
    Reason,
    Retrace,
    Unroll,
    Unsupported,
)
from ..context import Context, refuse
from ..forks import alternatives, decided, first_undecided
from ..generality import FLOATS, INTEGERS
from ..identity import as_object, built_in, chosen, conditional, objects_of
from ..iterators import Iterator
from ..kinds import (
    MIXED,
    Kind,
    Numbers,
    Rows,
    attribute_key,
    entry_key,
    holds_only_fetchable,
    is_data,
    is_flat,
    is_record,
    keys_of,
    kind_of,
    kind_of_value,
    members_of,
    merged,
)
from ..numpy import host
from ..snapshots import boxable
from ..state import State
from ..symbols import (
    OBJECTS,
    UNWRITTEN,
    Array,
    Compound,
    Constant,
    Dict,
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
    Slice,
    Symbol,
    Tuple,
    Unknown,
    Unread,
    Variant,
    Virtual,
    forms_of,
    identity_of,
    integer,
    own_values,
    type_of,
    within,
)

Callee = str | Callable[..., Any]  # a name is one that host operations know
_STORING = (
    *("dict.__setitem__", "operator.setitem"),
    *("list.__setitem__", "list.append", "list.insert"),
)
_REMOVING = (
    *("dict.__setitem__", "dict.clear"),
    *("list.__delitem__", "list.__setitem__", "list.clear", "operator.delitem", "operator.setitem"),
)
_EVICTING: dict[Callee, int] = {collections.deque.append: 0, collections.deque.appendleft: -1}
_FETCHING = ("list.__getitem__", "operator.getitem", "dict.get", "object.__getattribute__")
_SUBSCRIPTED = (dict, collections.deque)
_RECENT = 64  # nodes
DEEPEST_ROWS = 3  # lists within a list, whose kinds are followed
_DEEPEST_RECORD = 3
_SMALL_GRAPH = 600  # nodes that a short loop may unroll to, so that a container stays known


def call(
    context: Context,
    function: Callee,
    operands: list[Value],
    results: list[Value],
    effect: str,
    **traits: str | bool,
) -> None:
    if not isinstance(function, str):
        operands = [boxed(context, Constant(function)), *operands]
    names = [f"_{index}" for index in range(len(operands))]
    head = function if isinstance(function, str) else names.pop(0)
    host.emit(
        context, f"{head}({', '.join(names)})", operands, results, effect, native="direct", **traits
    )


def perform(context: Context, function: Callee, *symbols: Symbol) -> None:
    """Make a call that has effects. It must be the last thing that an instruction does."""
    call(context, function, [boxed(context, symbol) for symbol in symbols], [], "append")


def made_by(context: Context, function: Callee, *symbols: Symbol, keeps: bool = True) -> Value:
    """The object that a call without effects gives. `keeps`: it may hold the operands."""
    operands = [boxed(context, symbol, keeps) for symbol in symbols]
    call(context, function, operands, [made := Value(OBJECT)], "read")
    return made


def numbers(
    context: Context,
    function: Callee,
    *symbols: Symbol,
    like: Sequence[Any],
    effect: str = "read",
    **traits: str | bool,
) -> list[Scalar]:
    """The results of a call, which fails unless they are of these ones' classes."""
    types = [ScalarType(np.dtype(type(x)), python=not isinstance(x, np.generic)) for x in like]
    found = [Value(type_) for type_ in types]
    operands = [boxed(context, symbol, is_kept=False) for symbol in symbols]
    call(context, function, operands, found, effect, **traits)
    return [
        Scalar(context.builder.append(graph.make("copy", [value], ScalarType(value.dtype))).result)
        if type_.python
        else Scalar(value, numpy=True)
        for value, type_ in zip(found, types, strict=True)
    ]


def number(context: Context, function: Callee, *symbols: Symbol, like: Any) -> Scalar:
    return numbers(context, function, *symbols, like=[like])[0]


def length(context: Context, container: Symbol) -> Value:
    function = "list.__len__" if type_of(container) is list else "len"
    size = number(context, function, container, like=0).value
    size.low, size.high = 0, graph.MAX_SIZE
    return size


def change(context: Context, function: Callee, container: Symbol, *symbols: Symbol) -> None:
    """Call a function that changes a container."""
    holder = context.holder(container)
    assert holder
    if function != "dict.__setitem__":
        before_resizing(context, holder)
    elif is_iterated(context, holder):  # it may only replace a value
        is_old = number(context, "operator.contains", container, symbols[0], like=True)
        context.builder.check(is_old.value)
    if function in _REMOVING:
        context.kind_in(holder)
        site, kinds = holder.site, context.inputs.history.kinds
        if symbols and isinstance(name := symbols[0], Constant) and type(name.value) is str:
            site = entry_key(site, name.value) if kinds.get(entry_key(site, name.value)) else site
        before_dropping(context, site, container, *symbols[:1])
    elif function in _EVICTING:
        end = integer(_EVICTING[function])
        stays = number(context, "runtime.evicts_quietly", container, end, like=True)
        context.builder.check(stays.value)
    if function in _STORING or function in _EVICTING:
        before_storing(context, symbols[-1])
    perform(context, function, container, *symbols)
    for stored in (
        symbols[-1:] if function in _STORING and not isinstance(symbols[0], Slice) else ()
    ):
        note_item(context, holder, stored)  # what it holds in turn is known only now
    if isinstance(holder, Outside):
        holder.written.add(Key.WHOLE)


def before_dropping(context: Context, site: Hashable, owner: Symbol, *key: Symbol) -> None:
    """Fail if the death of what a live object holds, under one key or under any, could run code."""
    kinds = context.inputs.history.kinds
    if not (kinds.is_plain_data(site) or all(map(is_flat, members_of(kinds.peek(site) or MIXED)))):
        key = () if key and isinstance(key[0], Slice) else key
        (is_unseen,) = numbers(context, dies_unseen, owner, *key, like=[True], searches=True)
    elif not key:
        is_unseen = number(context, "runtime.empties_quietly", owner, like=True)
    elif isinstance(key[0], Slice):
        part = Opaque(made_by(context, "runtime.sliced", owner, *key[0].parts, keeps=False))
        is_unseen = number(context, "runtime.empties_quietly", part, like=True)
    elif _has_given_number(context, owner, key[0]):
        return
    else:
        cls = type_of(owner) or object
        among = "items" if cls is list else "" if issubclass(cls, _SUBSCRIPTED) else "attributes"
        (is_unseen,) = numbers(
            context, "runtime.drops_quietly", owner, *key, like=[True], among=among
        )
    context.builder.check(is_unseen.value)


def _has_given_number(context: Context, owner: Symbol, key: Symbol) -> bool:
    """Whether a number has just been fetched from there, as it is by `+=`."""
    if not (isinstance(key, Scalar | Opaque | Constant) and isinstance(owner, Mutable | Object)):
        return False
    place, unboxed = [boxed(context, x, is_kept=False) for x in (owner, key)], set()
    for node in reversed(context.builder.region.nodes[-_RECENT:]):
        is_read = node.attrs.get("native") == "direct" and node.attrs.get("effect") == "read"
        if node.body or node.name == "poll" or (node.name == "host" and not is_read):
            break
        if is_read and callee_of(node) in ("runtime.expect", "runtime.split_number"):
            unboxed |= {node.args[0]} if node.results[0].is_scalar else set()
        elif is_read and callee_of(node) in _FETCHING and list(node.args) == place:
            return node.result.is_scalar or node.result in unboxed
    return False


def before_storing(context: Context, item: Symbol) -> None:
    """Containers find a NaN by its identity, and each store of a computed number makes an object of
    its own. So a NaN fails, if a variable still has that number."""
    reals = {
        x.value
        for x in within(item)
        if isinstance(x, Scalar) and x.dtype.kind in "fc" and not (x.box or isinstance(x, Pinned))
    }
    for frame in context.state.frames if reals else ():
        following = frame.index + (frame is context.frame)
        kept = [x for slot, x in enumerate(frame.slots) if frame.flow.is_live(slot, following)]
        for x in kept:
            if isinstance(x, Scalar) and x.value in reals:
                context.builder.check(context.builder.test("equal", x.value, x.value))


def is_iterated(context: Context, holder: Holder) -> bool:
    """Whether an iterator over a dict, a set or a deque may still be asked for an item."""
    return holder in context.iterated and any(
        isinstance(symbol, Iterator) and symbol.fixed and context.holder(symbol.fixed) is holder
        for symbol in context.state.reachable(context.frame.slots + context.frame.stack)
    )


def before_resizing(context: Context, holder: Holder) -> None:
    """`change` sees to this for a live container."""
    if is_iterated(context, holder):
        raise Unsupported(Reason.RAISES, "a container changes in a loop over it")


def note_item(context: Context, holder: Holder, symbol: Symbol) -> None:
    context.inputs.history.kinds.note_symbol(holder.site, symbol)
    if isinstance(symbol, List):
        inherit_kinds(context, (holder.site,), symbol.site)


def inherit_kinds(context: Context, site: Hashable, model: Hashable) -> None:
    """Note that a container may hold what one from another site does, at any depth."""
    for _ in range(DEEPEST_ROWS):
        context.inputs.history.kinds.inherit(site, model)
        site, model = (site,), (model,)


def note_items(context: Context, holder: Holder, sequence: Symbol) -> None:
    kinds = context.inputs.history.kinds
    if (items := context.parts(sequence)) is None and (source := context.holder(sequence)):
        kinds.note(holder.site, context.kind_in(source))
        inherit_kinds(context, (holder.site,), (source.site,))
    for item in items or ():
        note_item(context, holder, item)


def become(context: Context, holder: Holder) -> None:
    """Make a container live. If the graph has relied on its items, it is traced again."""
    if context.is_live(holder):
        return
    if isinstance(holder, Outside) and not holder.initial and not holder.written:
        holder.is_live = True
    elif isinstance(holder, Mutable) and not context.loops_since(holder):
        boxed(context, holder)
    else:
        raise context.outside.make_live(holder)


def before_growing(context: Context, holder: Holder, items: Sequence[Symbol]) -> None:
    """A container may grow and stay known only outside native loops. Short ones are unrolled."""
    if context.is_live(holder):
        return
    loops = context.loops_since(holder)
    if isinstance(holder, Mutable) and loops:
        iterations = math.prod(loop.count for loop in loops)
        nodes = iterations * (context.builder.node_count - loops[0].first_node)
        if all(_is_data_or_row(context, item) for item in items):
            most = SHORT_LOOP if nodes <= _SMALL_GRAPH else 0
        else:
            most = (
                MAX_UNROLLED_OBJECTS if all(_is_record(context, x) for x in items) else MAX_UNROLLED
            )
        if iterations <= most:
            raise Unroll(MAX_UNROLLED)
    if loops or isinstance(holder, Outside):
        become(context, holder)


def before_looping(context: Context, items: Symbol) -> None:
    """A loop over a known list is unrolled, which is not worth it for many numbers or rows."""
    holder = context.holder(items)
    if not holder or context.is_live(holder):
        return
    if isinstance(holder, Outside):  # with no guard on its length
        kinds = [kind_of_value(x[0] if type(x) is list and x else x) for x in holder.example]
    else:
        kinds = list(map(kind_of, context.parts(items) or ()))
    if len(kinds) > SHORT_LOOP and _is_of_numbers(functools.reduce(merged, kinds)):
        become(context, holder)


def _is_of_numbers(kind: Kind) -> bool:
    if isinstance(kind, Rows):
        return all(map(_is_of_numbers, kind.parts))
    return isinstance(kind, Numbers) and (
        len(kind.classes) == 1 or kind.classes <= FLOATS | INTEGERS
    )


def _is_data_or_row(context: Context, symbol: Symbol) -> bool:
    """Whether it is as quick to fetch as to know."""
    if not isinstance(symbol, List):
        return is_data(kind_of(symbol))
    return all(is_data(kind_of(item)) for item in context.parts(symbol) or ())


def _is_record(context: Context, symbol: Symbol, depth: int = 0) -> bool:
    """Whether it, and what it holds, can be live and still be read."""
    if isinstance(symbol, Instance | Dict | List) and depth < _DEEPEST_RECORD:
        held = context.parts(symbol) or context.state.heap.get(symbol, {}).values()
        return context.is_live(symbol) or all(_is_record(context, x, depth + 1) for x in held)
    if isinstance(symbol, Object | Unread):
        return holds_only_fetchable(symbol.example)
    return isinstance(symbol, Opaque) or is_flat(kind_of(symbol))


def may_become_known(key: Symbol) -> bool:
    """Whether unrolling loops could make it known: nothing in it is drawn, fetched or loaded."""
    pending, seen = [value for part in within(key) for value in own_values(part)], set()
    while pending:
        if (node := pending.pop().node) and node not in seen and not node.body:
            if node.name in ("host", "load") or node.is_array_operation:
                return False
            seen.add(node)
            pending += node.args
    return True


def before_unknown_key(context: Context, holder: Holder, key: Symbol) -> None:
    """It may be a short loop's index, which unrolling makes known."""
    if (
        not context.is_live(holder)
        and context.open_loops
        and context.open_loops[-1].count <= SHORT_LOOP
        and may_become_known(key)
    ):
        raise Unroll(SHORT_LOOP)
    become(context, holder)


def with_lists_united(context: Context, state: State, tags: Collection[Value]) -> State:
    """Where one of these tags chooses among lists and some are live, make them one symbol. Each use
    would otherwise be traced for each list, as in a loop that ends with `old = new`."""
    context.state = state
    reached = state.reachable(state.frame.live_symbols())
    for variant in dict.fromkeys(x for x in reached if isinstance(x, Variant) and x.tag in tags):
        choices = alternatives(context.builder, variant) if _is_of_lists(variant) else []
        holders = [holder for _, form in choices if (holder := context.holder(form))]
        if not any(map(context.is_live, holders)):
            continue
        problems = [context.outside.make_live(h) for h in holders if not context.is_live(h)]
        if any(isinstance(problem, Retrace) for problem in problems):
            raise Retrace
        if problems:
            continue
        for holder in holders:
            if isinstance(holder, Outside):
                context.outside.inspect(holder)
                holder.written.add(Key.WHOLE)
        united = List(site=holders[0].site)
        for one, other in itertools.permutations([holder.site for holder in holders], 2):
            inherit_kinds(context, one, other)
        real = chosen(context.builder, [(test, boxed(context, form)) for test, form in choices])
        context.state = decided(context.state, variant, united)
        context.state.fill(united, {Key.OBJECT: Opaque(real)})
    return context.state


def _is_of_lists(variant: Variant) -> bool:
    return all(type_of(form) is list for form in variant.alternatives.values())


def boxed(
    context: Context, symbol: Symbol, is_kept: bool = True, around: tuple[Symbol, ...] = ()
) -> Value:
    """A symbol's object as a graph value. What traced code has made or has written to is live
    from here on, so that the object holds what it should. Unless it `is_kept`, an equal one
    will do."""
    if isinstance(symbol, Virtual) and symbol.is_virtual:
        found = objects_of(symbol, built_in(context.state))
        if is_kept or isinstance(found, Opaque):
            choices = conditional(context.builder, identity_of(symbol))
            objects = [(test, built(context, root, around)) for test, root in choices]
            return chosen(context.builder, objects)
    return _boxed(context, symbol, is_kept, around)


def built(context: Context, root: Symbol, around: tuple[Symbol, ...] = ()) -> Value:
    """The own object of a symbol. A virtual one's is built only once."""
    if not (isinstance(root, Virtual) and root.is_virtual):
        return _boxed(context, root, True, around)
    builder, objects = context.builder, []
    for test, form in conditional(builder, built_in(context.state).get(root, UNWRITTEN)):
        value = form.value if isinstance(form, Opaque) else _boxed(context, root, True, around)
        objects.append((test, as_object(builder, [value]) if value.is_array else value))
    context.state.hold(OBJECTS, root, Opaque(made := chosen(builder, objects)))
    return made


def _boxed(context: Context, symbol: Symbol, is_kept: bool, around: tuple[Symbol, ...]) -> Value:
    if isinstance(symbol, Array | Opaque | Unknown):
        return symbol.value
    if isinstance(symbol, Unread) and type(symbol.example) is np.ndarray:
        return boxed(context, context.inputs.resolve(symbol))
    if isinstance(symbol, Pinned) and is_kept:
        return context.inputs.as_object(symbol)
    if isinstance(symbol, Scalar) and symbol.box and is_kept:
        return symbol.box
    if isinstance(symbol, Scalar) and isinstance(symbol.numpy, bool):
        return boxable(context.builder, symbol)
    if symbol.source:
        if storage := context.outside.owed_to(getattr(symbol, "example", None)):
            become(context, storage)
        return context.inputs.as_object(symbol)
    if isinstance(symbol, Constant):
        return context.inputs.as_object(Symbol(source=Literal(symbol.value)))
    if isinstance(symbol, Scalar | Variant):
        raise context.undecided(symbol)
    if isinstance(symbol, Mutable) and context.is_live(symbol):
        return context.real(symbol)
    if symbol in around:
        raise refuse("storing", symbol)
    function, parts = _recipe(context, symbol)
    is_kept |= isinstance(symbol, Mutable)
    operands = [_boxed_part(context, part, is_kept, (*around, symbol)) for part in parts]
    made = made_by(context, function, *operands)
    if isinstance(symbol, Mutable):
        kinds = context.inputs.history.kinds
        for key, part in _kept(context, symbol, parts):
            kinds.note_symbol(key, part)
        if isinstance(symbol, Dict):
            kinds.note_values(keys_of(symbol.site), heap.keys(context, symbol))
        context.state.fill(symbol, {Key.OBJECT: Opaque(made)})
    return made


def _boxed_part(
    context: Context, part: Symbol, is_kept: bool, around: tuple[Symbol, ...]
) -> Opaque:
    """A number of several classes takes no fork, of which one object could need very many."""
    if all(isinstance(form, Scalar) for form in forms_of(part)):
        return Opaque(boxed_by_form(context, part, is_kept))
    return Opaque(boxed(context, part, is_kept, around))


def boxed_by_form(context: Context, symbol: Symbol, is_kept: bool = True) -> Value:
    """Likewise for one of several forms, with no fork: the run chooses."""
    builder = context.builder

    def forms(test: Value, symbol: Symbol) -> list[tuple[Value, Symbol]]:
        if first_undecided([symbol]) is not symbol or (is_kept and getattr(symbol, "box", None)):
            return [(test, symbol)]
        choices = alternatives(builder, symbol)
        if isinstance(symbol, Scalar):  # the last of these has no condition of its own
            choices[-1] = builder.test("logical_not", choices[0][0]), choices[-1][1]
        return [leaf for case, form in choices for leaf in forms(builder.all(test, case), form)]

    choices = forms(graph.TRUE, symbol)
    return chosen(builder, [(test, boxed(context, form, is_kept)) for test, form in choices])


def _kept(
    context: Context, made: Mutable, parts: Sequence[Symbol]
) -> list[tuple[Hashable, Symbol]]:
    """What its recipe puts in it, each with the key of its kind."""
    if isinstance(made, Instance):
        keys = [attribute_key(made.cls.value, name) for name in heap.keys(context, made)]
        return list(zip(keys, parts[2:], strict=True))
    if isinstance(made, Dict):
        kinds, pairs = (
            context.inputs.history.kinds,
            list(zip(heap.keys(context, made), parts[2:], strict=True)),
        )
        named = [(kinds.entry(made.site, name), part) for name, part in pairs if type(name) is str]
        return [*((made.site, part) for _, part in pairs), *named]
    items, kinds = context.parts(made) or [], context.inputs.history.kinds
    places = enumerate(items if is_record(map(kind_of, items)) else ())
    return [*((made.site, x) for x in items), *((kinds.entry(made.site, i), x) for i, x in places)]


def _recipe(context: Context, symbol: Symbol) -> tuple[Callee, Sequence[Symbol]]:
    match symbol:
        case Tuple(cls=Symbol() as cls):
            return tuple.__new__, [cls, Tuple.of(*symbol.parts)]
        case Tuple(is_plain=True):
            return "runtime.pack", symbol.parts
        case Compound() if not isinstance(symbol, Iterator):
            return symbol.build, symbol.parts
        case List():
            return "runtime.list_of", context.parts(symbol) or []
        case Set():
            return "operator.call", [context.whole(symbol)]
        case Dict() | Instance():
            keys = heap.keys(context, symbol)
            values = [heap.read(context, symbol, key) for key in keys]
            return "runtime.filled", [_blank(context, symbol), Constant(tuple(keys)), *values]
    raise refuse("storing", symbol)


def _blank(context: Context, made: Dict | Instance) -> Symbol:
    if isinstance(made, Instance):
        return Opaque(made_by(context, made.cls.value.__new__, made.cls))
    if made.factory:
        return Opaque(made_by(context, collections.defaultdict, made.factory))
    return Opaque(made_by(context, "dict"))


def numbers_in(context: Context, sequence: Symbol) -> Symbol:
    """A list or a tuple of numbers, for a function of CPython's to read."""
    holder = context.holder(sequence) if type_of(sequence) in (list, tuple) else None
    items = context.items(sequence)
    kinds = [holder and context.kind_in(holder)] if items is None else map(kind_of, items)
    if not all(isinstance(kind, Numbers) for kind in kinds):
        raise refuse("a sequence of numbers", sequence)
    return sequence if items is None else Tuple.of(*items)


def new_list(
    context: Context,
    function: Callee,
    *symbols: Symbol,
    like: Sequence[Symbol],
    cls: type[List] = List,
) -> List:
    """A live list that a call makes out of the items of these tuples and lists."""
    made = context.make(cls(), {})
    for sequence in like:
        note_items(context, made, sequence)
    context.state.fill(made, {Key.OBJECT: Opaque(made_by(context, function, *symbols))})
    return made
