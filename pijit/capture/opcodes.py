"""One handler for each step that the decoder gives. A step without one is a graph break."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ..backend.ir.graph import TRUE, Value
from ..backend.records import record
from . import calls, heap, inlining
from .breaks import Reason, Unsupported
from .context import Context, refuse
from .decode import AGAIN, Step, with_null
from .inlining import Inlined, Result
from .iterators import storable
from .python import (
    appliers,  # noqa: F401 (it extends the operations)
    assignments,
    attributes,
    classes,
    comparisons,
    converters,  # noqa: F401 (it extends the operations)
    covers,  # noqa: F401 (it extends the operations)
    dicts,
    flats,  # noqa: F401 (it extends the operations)
    halves,  # noqa: F401 (it extends the operations)
    iterables,
    list_methods,
    live,
    matching,
    operators,
    overloads,
    polyfills,
    sets,
    subscripts,
    texts,
    truths,
    uniques,  # noqa: F401 (it extends the operations)
    variables,
)
from .python.iteration import columns, is_lazy, iterate, known_items
from .state import State
from .symbols import (
    CONTENTS,
    MISSING,
    NONE,
    Constant,
    Errstate,
    Function,
    Method,
    Opaque,
    Slice,
    Symbol,
    Tuple,
    Unknown,
    boolean,
    integer,
    is_none,
    literal,
)


@record
class Jump:
    condition: Value
    keeps: Symbol | None = None  # on the stack, if the jump is taken

    def state(self, after: State) -> State:
        taken = after.copy()
        taken.frame.stack += [self.keeps] if self.keeps else []
        return taken


@record
class Return:
    value: Symbol


Outcome = Jump | Return | Inlined | Step | None  # the step is AGAIN
Handler = Callable[[Context, Any], Outcome]
_HANDLERS: dict[str, Handler] = {}


def handles(name: str) -> Callable[[Handler], Handler]:
    return lambda handler: _HANDLERS.setdefault(name, handler)


def run(context: Context, name: str, argument: Any) -> Outcome:
    if name not in _HANDLERS:
        raise Unsupported(Reason.INSTRUCTION, name)
    return _HANDLERS[name](context, argument)


def await_call(context: Context, call: Inlined) -> tuple[Step, ...]:
    """Put an inlined call's finishers on the stack. Gives the steps that take in its result."""
    for finisher, arguments in reversed(call.finishers):
        for step in with_null(("PUSH", inlining.polyfill_symbol(finisher))):
            run(context, *step)
        context.frame.stack += arguments
    return *(("CALL", (len(arguments) + 1, ())) for _, arguments in call.finishers), *call.steps


def _give(context: Context, result: Result) -> Outcome:
    if isinstance(result, Inlined):
        return result
    context.push(result)
    return None


def _discard(result: Result) -> Outcome:
    return result.before(("POP_TOP", None)) if isinstance(result, Inlined) else None


def _again(context: Context, result: Result) -> Outcome:
    """The instruction is run once more, with this in place of its last operand."""
    if isinstance(result, Inlined):
        return result.before(AGAIN)
    context.push(result)
    return AGAIN


def _pop_unread(context: Context, count: int = 1) -> list[Symbol]:
    return [storable(context, context.frame.stack.pop()) for _ in range(count)][::-1]


def _peek(context: Context, depth: int = 1) -> Symbol:
    context.consumed.append(context.inputs.resolve(context.frame.stack[-depth]))
    return context.consumed[-1]


# The stack


@handles("LOAD_CONST")
def load_const(context: Context, value: Any) -> None:
    context.push(literal(value))


@handles("PUSH")
def push(context: Context, symbol: Symbol) -> None:
    context.push(symbol)


@handles("PUSH_NULL")
def push_null(context: Context, _: None) -> None:
    context.push(MISSING)


@handles("POP_TOP")
def pop_top(context: Context, _: None) -> None:
    context.frame.stack.pop()


@handles("COPY")
def copy(context: Context, depth: int) -> None:
    stack = context.frame.stack
    stack[-depth] = storable(context, stack[-depth])
    context.push(stack[-depth])


@handles("SWAP")
def swap(context: Context, depth: int) -> None:
    stack = context.frame.stack
    stack[-1], stack[-depth] = stack[-depth], stack[-1]


# Variables


@handles("LOAD_FAST")
def load_fast(context: Context, slot: int) -> None:
    context.push(heap.bound(context, context.frame.slots[slot], "a variable"))


@handles("LOAD_FAST_AND_CLEAR")
def load_fast_and_clear(context: Context, slot: int) -> None:
    context.push(context.frame.slots[slot])
    context.frame.slots[slot] = MISSING


@handles("STORE_FAST")
def store_fast(context: Context, slot: int) -> None:
    (context.frame.slots[slot],) = _pop_unread(context)


@handles("DELETE_FAST")
def delete_fast(context: Context, slot: int) -> None:
    if heap.bound(context, context.frame.slots[slot], "a variable").source:
        # Compiled code holds what it was given until it ends, and this memory is wanted back now.
        raise Unsupported(Reason.INSTRUCTION, "deleting an argument")
    context.frame.slots[slot] = MISSING


@handles("MAKE_CELL")
def make_cell(context: Context, slot: int) -> None:
    inlining.make_cell(context.state, context.frame, slot)


@handles("LOAD_DEREF")
def load_deref(context: Context, slot: int) -> None:
    context.push(variables.load_cell(context, context.frame.slots[slot]))


@handles("STORE_DEREF")
def store_deref(context: Context, slot: int) -> None:
    cell = variables.cell_holder(context, context.frame.slots[slot])
    heap.write(context, cell, CONTENTS, *_pop_unread(context))


@handles("DELETE_DEREF")
def delete_deref(context: Context, slot: int) -> None:
    heap.delete(context, variables.cell_holder(context, context.frame.slots[slot]), CONTENTS)


@handles("LOAD_GLOBAL")
def load_global(context: Context, name: str) -> None:
    context.push(variables.load_global(context, name))


@handles("STORE_GLOBAL")
def store_global(context: Context, name: str) -> None:
    heap.write(context, variables.global_holder(context), name, *_pop_unread(context))


@handles("DELETE_GLOBAL")
def delete_global(context: Context, name: str) -> None:
    heap.delete(context, variables.global_holder(context), name)


@handles("IMPORT_NAME")
def import_name(context: Context, name: str) -> None:
    level, wanted = context.pop_many(2)
    context.push(variables.imported(context, name, context.known(level, "a level"), wanted))


@handles("IMPORT_FROM")
def import_from(context: Context, name: str) -> Outcome:
    return _give(context, attributes.load(context, _peek(context), name))


# Attributes


@handles("LOAD_ATTR")
def load_attr(context: Context, name: str) -> Outcome:
    return _give(context, attributes.load(context, context.pop(), name))


@handles("STORE_ATTR")
def store_attr(context: Context, name: str) -> Outcome:
    return _discard(assignments.store(context, context.pop(), name, *_pop_unread(context)))


@handles("DELETE_ATTR")
def delete_attr(context: Context, name: str) -> Outcome:
    return _discard(assignments.store(context, context.pop(), name, MISSING))


@handles("MAKE_SUPER")
def make_super(context: Context, _: None) -> None:
    function, cls, receiver = context.pop_many(3)
    if not (isinstance(function, Constant) and function.value is super):
        raise Unsupported(Reason.CALL, "super")
    context.push(classes.make_super(context, cls, receiver))


@handles("LOAD_SPECIAL")
def load_special(context: Context, name: str) -> None:
    manager = context.pop()
    if isinstance(manager, Errstate):
        return context.push(Method(getattr, (manager, Constant(name))))
    if not (function := overloads.method(context, manager, name)):
        raise refuse("with", manager)
    return context.push(classes.bind(function, manager))


# Operators


@handles("BINARY")
def binary(context: Context, symbol: str) -> Outcome:
    left, right = context.pop_many(2)
    return _give(context, operators.binary(context, symbol, left, right))


@handles("UNARY")
def unary(context: Context, symbol: str) -> Outcome:
    return _give(context, operators.unary(context, symbol, context.pop()))


def _give_test(context: Context, holds: Result, inverted: int) -> Outcome:
    if isinstance(holds, Inlined):
        return holds.before(("UNARY_NOT", None)) if inverted else holds
    value = truths.truth(context, holds)
    return _give(
        context, boolean(context.builder.test("logical_not", value) if inverted else value)
    )


@handles("UNARY_NOT")
def unary_not(context: Context, _: None) -> Outcome:
    return _give_test(context, overloads.truth(context, operand := context.pop()) or operand, True)


@handles("TO_BOOL")
def to_bool(context: Context, _: None) -> Outcome:
    return _give_test(context, overloads.truth(context, operand := context.pop()) or operand, False)


@handles("IS_OP")
def is_op(context: Context, inverted: int) -> Outcome:
    if any(isinstance(symbol, Unknown) for symbol in context.frame.stack[-2:]):
        operands = [Opaque(live.boxed_by_form(context, x)) for x in _pop_unread(context, 2)]
        return _give_test(
            context, live.number(context, "operator.is_", *operands, like=True), inverted
        )
    return _give_test(
        context, boolean(comparisons.identical(context, *context.pop_many(2))), inverted
    )


@handles("CONTAINS_OP")
def contains_op(context: Context, inverted: int) -> Outcome:
    return _give_test(context, comparisons.contains(context, *context.pop_many(2)), inverted)


@handles("GET_ITEM")
def get_item(context: Context, _: None) -> Outcome:
    container, key = context.pop_many(2)
    return _give(context, subscripts.get_item(context, container, key))


@handles("SET_ITEM")
def set_item(context: Context, _: None) -> Outcome:
    value, container, key = context.pop_many(3)
    return _discard(subscripts.set_item(context, container, key, storable(context, value)))


@handles("DELETE_ITEM")
def delete_item(context: Context, _: None) -> Outcome:
    return _discard(subscripts.delete_item(context, *context.pop_many(2)))


# Containers


@handles("BUILD_TUPLE")
def build_tuple(context: Context, count: int) -> None:
    context.push(Tuple.of(*_pop_unread(context, count)))


@handles("BUILD_LIST")
def build_list(context: Context, count: int) -> None:
    context.push(context.new_list(_pop_unread(context, count)))


@handles("BUILD_SLICE")
def build_slice(context: Context, count: int) -> None:
    parts = [storable(context, part) for part in context.pop_many(count)]
    context.push(Slice(slice, (*parts, *[NONE] * (3 - count))))


@handles("BUILD_SET")
def build_set(context: Context, count: int) -> None:
    context.push(sets.new(context, context.pop_many(count)))


@handles("BUILD_MAP")
def build_map(context: Context, count: int) -> None:
    items = _pop_unread(context, 2 * count)
    context.push(dicts.new(context, zip(items[::2], items[1::2], strict=True)))


@handles("BUILD_CONST_KEY_MAP")
def build_const_key_map(context: Context, count: int) -> None:
    keys = context.items(context.pop()) or ()
    context.push(dicts.new(context, zip(keys, _pop_unread(context, count), strict=True)))


@handles("LIST_APPEND")
def list_append(context: Context, depth: int) -> None:
    (item,) = _pop_unread(context)
    list_methods.append(context, _peek(context, depth), item)


@handles("LIST_EXTEND")
def list_extend(context: Context, depth: int) -> Outcome:
    iterable = context.pop()
    return _discard(list_methods.extend(context, _peek(context, depth), iterable))


@handles("SET_ADD")
def set_add(context: Context, depth: int) -> None:
    item = context.pop()
    sets.change("add", context, _peek(context, depth), item)


@handles("SET_UPDATE")
def set_update(context: Context, depth: int) -> Outcome:
    iterable = context.pop()
    return _discard(sets.update(context, _peek(context, depth), iterable))


@handles("MAP_ADD")
def map_add(context: Context, depth: int) -> None:
    (value,), key = _pop_unread(context), context.pop()
    dicts.set_item(context, _peek(context, depth), key, value)


@handles("DICT_UPDATE")
def dict_update(context: Context, depth: int) -> None:
    more = dicts.entries(context, context.pop())
    dicts.merge(context, _peek(context, depth), more)


@handles("DICT_MERGE")
def dict_merge(context: Context, depth: int) -> None:
    more, keywords = dicts.entries(context, context.pop()), _peek(context, depth)
    if not more.keys().isdisjoint(dicts.entries(context, keywords)):
        raise Unsupported(Reason.RAISES, "a keyword argument is given twice")
    dicts.merge(context, keywords, more)


def _all_items(context: Context, iterable: Symbol) -> list[Symbol]:
    if (items := known_items(context, iterable)) is None:
        raise Unsupported(Reason.NOT_CONSTANT, "the number of items to unpack")
    return items


@handles("LIST_TO_TUPLE")
def list_to_tuple(context: Context, _: None) -> None:
    context.push(Tuple.of(*_all_items(context, context.pop())))


@handles("UNPACK_SEQUENCE")
def unpack_sequence(context: Context, count: int) -> Outcome:
    if is_lazy(sequence := context.pop()):
        return _again(
            context, inlining.polyfill(context, polyfills.leading, sequence, integer(count))
        )
    if (items := context.parts(sequence)) is None:
        iterator = iterate(context, sequence)
        context.builder.check(context.builder.test("equal", iterator.remaining(context), count))
        items = [iterator.advanced(context, index).item(context) for index in range(count)]
    if len(items) != count:
        raise Unsupported(Reason.RAISES, "the number of values to unpack is wrong")
    context.frame.stack += reversed(items)
    return None


@handles("UNPACK_STARRED")
def unpack_starred(context: Context, counts: tuple[int, int]) -> Outcome:
    if is_lazy(sequence := context.pop()):
        listing = inlining.polyfill(context, polyfills.listed, sequence, boolean(False))
        return _again(context, listing)
    items, (start, trailing) = _all_items(context, sequence), counts
    if (end := len(items) - trailing) < start:
        raise Unsupported(Reason.RAISES, "the number of values to unpack is wrong")
    context.frame.stack += reversed(
        [*items[:start], context.new_list(items[start:end]), *items[end:]]
    )
    return None


# Text


@handles("CONVERT")
def convert(context: Context, function: Callable[[Any], str]) -> None:
    context.push(texts.converted(function, context, context.pop()))


@handles("FORMAT")
def format_value(context: Context, _: None) -> None:
    context.push(texts.formatted(context, *context.pop_many(2)))


@handles("BUILD_STRING")
def build_string(context: Context, count: int) -> None:
    context.push(texts.joined(context, context.pop_many(count)))


# Patterns


@handles("GET_LEN")
def get_len(context: Context, _: None) -> None:
    context.push(integer(truths.length(context, _peek(context))))


@handles("MATCH_SEQUENCE")
def match_sequence(context: Context, _: None) -> None:
    context.push(matching.is_kind(context, _peek(context), matching.SEQUENCE))


@handles("MATCH_MAPPING")
def match_mapping(context: Context, _: None) -> None:
    context.push(matching.is_kind(context, _peek(context), matching.MAPPING))


@handles("MATCH_KEYS")
def match_keys(context: Context, _: None) -> None:
    context.push(matching.values_of(context, _peek(context, 2), _peek(context)))


@handles("MATCH_CLASS")
def match_class(context: Context, count: int) -> None:
    subject, cls, keywords = context.pop_many(3)
    context.push(matching.parts_of(context, subject, cls, count, keywords))


# Functions


@handles("MAKE_FUNCTION")
def make_function(context: Context, _: None) -> None:
    context.push(Function.of(inlining.real_function(context.frame.function), context.pop()))


@handles("SET_FUNCTION_PART")
def set_function_part(context: Context, part: str) -> None:
    function, value = context.pop(), context.pop()
    if not isinstance(function, Function) or part not in Function.PARTS:
        raise Unsupported(Reason.INSTRUCTION, f"making a function with {part}")
    parts = dict(zip(Function.PARTS, function.parts, strict=True)) | {part: value}
    context.push(function.with_parts(tuple(parts.values())))


@handles("CALL")
def call(context: Context, shape: tuple[int, tuple[str, ...] | None]) -> Outcome:
    return _give(context, calls.call(context, *context.pop_call(*shape)))


@handles("CALL_SPREAD")
def call_spread(context: Context, has_keywords_slot: bool) -> Outcome:
    mapping = context.pop() if has_keywords_slot else MISSING
    named = {} if mapping is MISSING else dicts.entries(context, mapping)
    if not all(type(name) is str for name in named):
        raise Unsupported(Reason.RAISES, "a keyword must be a string")
    if is_lazy(iterable := context.pop()) and mapping is MISSING:
        is_measured = overloads.is_measured(context, iterable, tuple)
        listing = inlining.polyfill(context, polyfills.listed, iterable, is_measured)
        assert isinstance(listing, Inlined)
        return listing.before(*[("PUSH_NULL", None)] * has_keywords_slot, AGAIN)
    callee, receiver, _ = context.pop_call(0, ())
    is_zip = getattr(context.inputs.resolve(callee), "value", None) is zip
    if is_zip and not (receiver or named) and (transposed := columns(context, iterable)):
        return _give(context, transposed)
    arguments = _all_items(context, iterable)
    return _give(context, calls.call(context, callee, receiver + arguments, named))


# Control


@handles("GET_ITER")
def get_iter(context: Context, _: None) -> Outcome:
    return _give(context, iterables.iterator_of(context, context.pop()))


@handles("JUMP")
def jump(context: Context, _: None) -> Outcome:
    return Jump(TRUE)


@handles("JUMP_IF")
def jump_if(context: Context, how: tuple[bool, bool]) -> Outcome:
    (when, keeps), tested = how, context.pop()
    if not keeps and (result := overloads.truth(context, tested)):
        return _again(context, result)
    condition = truths.truth(context, tested)
    return Jump(
        condition if when else context.builder.test("logical_not", condition),
        tested if keeps else None,
    )


@handles("RETURN_VALUE")
def return_value(context: Context, _: None) -> Outcome:
    if context.frame.generator and not is_none(context.frame.stack[-1]):
        raise Unsupported(Reason.INSTRUCTION, "a generator's own result")
    return Return(context.frame.stack.pop())
