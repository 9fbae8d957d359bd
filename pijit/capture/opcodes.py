"""One handler for each step that the decoder gives. A step without one is a graph break."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ..backend.ir.graph import TRUE, Value
from ..guards.sources import Contents, Global
from . import attributes, calls, operators
from .breaks import MAX_UNROLLED, Reason, Unsupported
from .context import Context, refuse
from .iteration import Iterator, all_items, iterate
from .state import State
from .symbols import (
    MISSING,
    NONE,
    Cell,
    Constant,
    Function,
    Object,
    Slice,
    Symbol,
    Tuple,
    Variant,
    boolean,
    literal,
)


@dataclass
class Jump:
    condition: Value
    keeps: Symbol | None = None  # on the stack, if the jump is taken

    def state(self, after: State) -> State:
        taken = after.copy()
        taken.frame.stack += [self.keeps] if self.keeps else []
        return taken


@dataclass
class Return:
    value: Symbol


Outcome = Jump | Return | calls.Inlined | None
Handler = Callable[[Context, Any], Outcome]
_HANDLERS: dict[str, Handler] = {}


def handles(name: str) -> Callable[[Handler], Handler]:
    return lambda handler: _HANDLERS.setdefault(name, handler)


def run(context: Context, name: str, argument: Any) -> Outcome:
    if name not in _HANDLERS:
        if name.startswith(("STORE_", "DELETE_")):
            raise Unsupported(
                Reason.STORE, argument if isinstance(argument, str) else "this target"
            )
        raise Unsupported(Reason.FORMATTING if name == "FORMAT" else Reason.INSTRUCTION, name)
    return _HANDLERS[name](context, argument)


def _storable(symbol: Symbol) -> Symbol:
    if isinstance(symbol, Iterator):
        raise Unsupported(Reason.INSTRUCTION, "keeping an iterator")
    return symbol


# The stack


@handles("LOAD_CONST")
def load_const(context: Context, value: Any) -> None:
    context.push(literal(value))


@handles("PUSH_NULL")
def push_null(context: Context, _: None) -> None:
    context.push(MISSING)


@handles("POP_TOP")
def pop_top(context: Context, _: None) -> None:
    context.frame.stack.pop()


@handles("COPY")
def copy(context: Context, depth: int) -> None:
    context.push(_storable(context.frame.stack[-depth]))


@handles("SWAP")
def swap(context: Context, depth: int) -> None:
    stack = context.frame.stack
    stack[-1], stack[-depth] = stack[-depth], stack[-1]


# Variables


def _bound(context: Context, symbol: Symbol) -> Symbol:
    """A variable's value, after a check that it has one."""
    if symbol is MISSING:
        raise Unsupported(Reason.RAISES, "a variable is unbound")
    if not isinstance(symbol, Variant) or MISSING not in symbol.alternatives.values():
        return symbol
    forms = {tag: form for tag, form in symbol.alternatives.items() if form is not MISSING}
    (unbound,) = symbol.alternatives.keys() - forms.keys()
    context.builder.check(context.builder.test("not_equal", symbol.tag, unbound))
    return Variant(symbol.tag, forms) if len(forms) > 1 else forms.popitem()[1]


@handles("LOAD_FAST")
def load_fast(context: Context, slot: int) -> None:
    context.push(_bound(context, context.frame.slots[slot]))


@handles("LOAD_FAST_AND_CLEAR")
def load_fast_and_clear(context: Context, slot: int) -> None:
    context.push(context.frame.slots[slot])
    context.frame.slots[slot] = MISSING


@handles("STORE_FAST")
def store_fast(context: Context, slot: int) -> None:
    context.frame.slots[slot] = _storable(context.frame.stack.pop())


@handles("DELETE_FAST")
def delete_fast(context: Context, slot: int) -> None:
    if _bound(context, context.frame.slots[slot]).source:
        # Compiled code holds what it was given until it ends, and this object should die now.
        raise Unsupported(Reason.INSTRUCTION, "deleting an argument")
    context.frame.slots[slot] = MISSING


@handles("MAKE_CELL")
def make_cell(context: Context, slot: int) -> None:
    calls.make_cell(context.state, context.frame, slot)


@handles("LOAD_DEREF")
def load_deref(context: Context, slot: int) -> None:
    cell = context.inputs.resolve(context.frame.slots[slot])
    if isinstance(cell, Cell):
        return context.push(_bound(context, context.state.heap[cell]))
    if not (isinstance(cell, Object) and cell.source):
        raise refuse("reading a closure's variable", cell)
    try:
        contents = cell.example.cell_contents
    except ValueError:
        raise Unsupported(Reason.RAISES, "a variable is unbound") from None
    return context.push(context.inputs.read(Contents(cell.source), contents))


@handles("STORE_DEREF")
def store_deref(context: Context, slot: int) -> None:
    cell = context.frame.slots[slot]
    if not isinstance(cell, Cell):
        raise Unsupported(Reason.STORE, "a variable of an enclosing function")
    context.state.hold(cell, _storable(context.frame.stack.pop()))


@handles("LOAD_GLOBAL")
def load_global(context: Context, name: str) -> None:
    owner = calls.real_function(context.frame.function)
    assert owner.source
    for names in (owner.example.__globals__, owner.example.__builtins__):
        if type(names) is dict and name in names:
            return context.push(context.inputs.read(Global(owner.source, name), names[name]))
    raise Unsupported(Reason.RAISES, f"{name} is not defined")


@handles("LOAD_ATTR")
def load_attr(context: Context, name: str) -> None:
    context.push(attributes.load(context, context.pop(), name))


# Operators


@handles("BINARY")
def binary(context: Context, symbol: str) -> None:
    context.push(operators.binary(context, symbol, *context.pop_many(2)))


@handles("UNARY")
def unary(context: Context, symbol: str) -> None:
    context.push(operators.unary(context, symbol, context.pop()))


@handles("UNARY_NOT")
def unary_not(context: Context, _: None) -> None:
    context.push(
        boolean(context.builder.test("logical_not", operators.truth(context, context.pop())))
    )


@handles("TO_BOOL")
def to_bool(context: Context, _: None) -> None:
    context.push(boolean(operators.truth(context, context.pop())))


def _push_test(context: Context, holds: Value, inverted: int) -> None:
    context.push(boolean(context.builder.test("logical_not", holds) if inverted else holds))


@handles("IS_OP")
def is_op(context: Context, inverted: int) -> None:
    _push_test(context, operators.identical(context, *context.pop_many(2)), inverted)


@handles("CONTAINS_OP")
def contains_op(context: Context, inverted: int) -> None:
    _push_test(context, operators.contains(context, *context.pop_many(2)), inverted)


@handles("GET_ITEM")
def get_item(context: Context, _: None) -> None:
    context.push(operators.get_item(context, *context.pop_many(2)))


@handles("SET_ITEM")
def set_item(context: Context, _: None) -> None:
    value, container, key = context.pop_many(3)
    operators.set_item(context, container, key, _storable(value))


# Tuples, lists and slices


def _pop_unread(context: Context, count: int) -> list[Symbol]:
    return [_storable(context.frame.stack.pop()) for _ in range(count)][::-1]


@handles("BUILD_TUPLE")
def build_tuple(context: Context, count: int) -> None:
    context.push(Tuple.of(*_pop_unread(context, count)))


@handles("BUILD_LIST")
def build_list(context: Context, count: int) -> None:
    context.push(context.new_list(_pop_unread(context, count)))


@handles("BUILD_SLICE")
def build_slice(context: Context, count: int) -> None:
    context.push(Slice(slice, (*map(_storable, context.pop_many(count)), *[NONE] * (3 - count))))


@handles("LIST_APPEND")
def list_append(context: Context, depth: int) -> None:
    items = _pop_unread(context, 1)
    operators.extend(context, context.frame.stack[-depth], items)


@handles("LIST_EXTEND")
def list_extend(context: Context, depth: int) -> None:
    items = all_items(context, context.pop(), MAX_UNROLLED)
    operators.extend(context, context.frame.stack[-depth], items)


@handles("LIST_TO_TUPLE")
def list_to_tuple(context: Context, _: None) -> None:
    context.push(Tuple.of(*all_items(context, context.pop(), MAX_UNROLLED)))


@handles("UNPACK_SEQUENCE")
def unpack_sequence(context: Context, count: int) -> None:
    sequence = context.pop()
    if isinstance(sequence, Tuple):
        items = list(sequence.parts)
    else:
        iterator = iterate(context, sequence)
        context.builder.check(context.builder.test("equal", iterator.remaining(context), count))
        items = [iterator.advanced(context, index).item(context) for index in range(count)]
    if len(items) != count:
        raise Unsupported(Reason.RAISES, "the number of values to unpack is wrong")
    context.frame.stack += reversed(items)


# Functions


@handles("MAKE_FUNCTION")
def make_function(context: Context, _: None) -> None:
    context.push(Function.of(calls.real_function(context.frame.function), context.pop()))


@handles("SET_FUNCTION_PART")
def set_function_part(context: Context, part: str) -> None:
    function, value = context.pop(), context.pop()
    if not isinstance(function, Function) or part not in Function.PARTS:
        raise Unsupported(Reason.INSTRUCTION, f"making a function with {part}")
    parts = dict(zip(Function.PARTS, function.parts, strict=True)) | {part: value}
    context.push(function.with_parts(tuple(parts.values())))


@handles("CALL")
def call(context: Context, shape: tuple[int, tuple[str, ...] | None]) -> Outcome:
    count, keywords = shape
    if keywords is None:
        names = context.items(context.pop()) or ()
        keywords = tuple(name.value for name in names if isinstance(name, Constant))
    stack = context.frame.stack
    operands, stack[-count - 2 :] = [s for s in stack[-count - 2 :] if s is not MISSING], []
    split = len(operands) - len(keywords)
    callee, *positional = operands[:split]
    result = calls.call(
        context, callee, positional, dict(zip(keywords, operands[split:], strict=True))
    )
    if isinstance(result, calls.Inlined):
        return result
    context.push(result)
    return None


@handles("CALL_SPREAD")
def call_spread(context: Context, has_keywords_slot: bool) -> Outcome:
    if has_keywords_slot and context.frame.stack.pop() is not MISSING:
        raise Unsupported(Reason.INSTRUCTION, "a call with ** arguments")
    arguments = all_items(context, context.pop(), MAX_UNROLLED)
    context.frame.stack += arguments
    return call(context, (len(arguments), ()))


# Control


@handles("GET_ITER")
def get_iter(context: Context, _: None) -> None:
    context.push(iterate(context, context.pop()))


@handles("JUMP")
def jump(context: Context, _: None) -> Outcome:
    return Jump(TRUE)


@handles("JUMP_IF")
def jump_if(context: Context, how: tuple[bool, bool]) -> Outcome:
    (when, keeps), tested = how, context.pop()
    condition = operators.truth(context, tested)
    return Jump(
        condition if when else context.builder.test("logical_not", condition),
        tested if keeps else None,
    )


@handles("RETURN_VALUE")
def return_value(context: Context, _: None) -> Outcome:
    return Return(context.frame.stack.pop())
