"""Direct calls on live objects. Lists and tuples are read and written where they lie, and the other
common calls go to the runtime with no boxing. `runtime/lists.h` describes packed lists."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Iterator

import numpy as np

from ...accesses import Access, Manner, access_of, callee_of
from ...exits import Cause
from ...ir.graph import Node, Value
from ...ir.types import FLOAT64, INT64, OBJECT, DType, ScalarType, Type
from ...ops.vec import Vec
from ...origins import Named
from ..native import POINTER, hosts
from ..native.abi import formats, is_reference
from .attributes import own_attribute
from .emitter import FunctionEmitter
from .instructions.code import Variable
from .objects import BOXES, FLOAT_TAG, INT_TAG, PYTHON_BOOL, PYTHON_INT, REFERENCE, TAGS

_BYTE: DType = np.dtype(np.uint8)
_UNSIGNED: DType = np.dtype(np.uint64)
_DIGIT: DType = np.dtype(f"u{sys.int_info.sizeof_digit}")
# The words of an object, from the end of its header.
_COUNT, _CLASS, _SIZE, _ITEMS, _CAPACITY, _, _, _EXPORTS = range(-2, 6)


def write_direct_call(emitter: FunctionEmitter, node: Node) -> None:
    if not (access := access_of(node)):
        hosts.write_direct_call(emitter, node)
    elif access.manner is Manner.MAKES:
        _make(emitter, node, access)
    elif access.manner is Manner.ANSWERS:
        _Call(emitter, node, access).answer()
    elif access.manner is Manner.STORES:
        _Call(emitter, node, access).store()
    elif emitter.objects.unboxings.get(node.args[0]) is not node:
        _Call(emitter, node, access).fetch()


def _format(value: Value) -> int:
    return int.from_bytes(formats([value]), "little")


def _make(emitter: FunctionEmitter, node: Node, access: Access) -> None:
    code, slot = emitter.function, emitter.calls.new_slots()
    table = code.vec(POINTER, 1, emitter.module.table([len(node.args), *map(_format, node.args)]))
    emitter.calls.write(emitter.words(node.args))
    made = code.call(access.routine, emitter.run, code.constant(slot), table, result=POINTER)
    code.jump_if(made.eq(None), emitter.failure(Cause.FAILED), rarely=True)
    emitter.values[node.result], emitter.slots[node.result] = made, slot


class _Call:
    """An access to the object that is a node's first operand."""

    def __init__(self, emitter: FunctionEmitter, node: Node, access: Access) -> None:
        self.emitter, self.code, self.node, self.access = emitter, emitter.function, node, access
        self.callee, self.owner = callee_of(node), emitter.scalar(node.args[0])

    def require(self, condition: Vec) -> None:
        self.code.jump_unless(condition, self.emitter.failure(Cause.FAILED), rarely=True)

    def call(self, result: DType, *more: Vec) -> Vec:
        """Of the routine, on the owner, and on the key's word and format."""
        code, key, key_format = self.code, self.code.constant(0), 0
        if self.access.keys:
            key, key_format = self.emitter.scalar(self.node.args[1]), _format(self.node.args[1])
            if key.dtype == POINTER:
                key = code.emit(INT64, 1, f"ptrtoint ptr {key.text} to i64")
            key = key if key.dtype == INT64 else key.view(INT64)
        operands = self.emitter.run, self.owner, key, code.constant(key_format), *more
        return code.call(self.access.routine, *operands, result=result)

    # The layouts of objects

    def address(self, pointer: Vec, position: int) -> Vec:
        return self.code.offset(pointer, object.__basicsize__ + 8 * position)

    def field(self, pointer: Vec, position: int, dtype: DType = INT64) -> Vec:
        return self.code.load(self.address(pointer, position), dtype)

    def is_a(self, pointer: Vec, cls: str) -> Vec:
        return self.field(pointer, _CLASS, POINTER).eq(self.emitter.calls.refer_to(Named(cls)))

    def class_seen(self) -> Vec:
        """The owner's, as Python would see it."""
        cls = self.field(self.owner, _CLASS, POINTER)
        if not self.emitter.objects.may_be_packed(self.node.args[0]):
            return cls
        as_list = self.emitter.calls.refer_to(Named("list"))
        return self.is_a(self.owner, "runtime.Packed").select(as_list, cls)

    def index(self, outside: str) -> Vec:
        key, size = self.node.args[1], self.field(self.owner, _SIZE)
        index, copied = self.emitter.scalar(key), key.made_by("item")
        if (copied.args[0] if copied else key).low < 0:
            index = (index < 0).select(index + size, index)
        is_within = index.astype(_UNSIGNED) < size.astype(_UNSIGNED)
        self.code.jump_unless(is_within, outside, rarely=True)
        return index

    def item_address(self, index: Vec) -> Vec:
        if self.callee == "tuple.__getitem__":
            return self.code.offset(self.code.offset(self.owner, tuple.__basicsize__), index, 8)
        return self.code.offset(self.field(self.owner, _ITEMS, POINTER), index, 8)

    def tag_address(self, index: Vec) -> Vec:
        return self.code.offset(self.item_address(self.field(self.owner, _CAPACITY)), index)

    @property
    def element(self) -> DType:
        """Of an `array.array`."""
        dtype: DType = np.dtype(self.node.attrs["element"])
        return dtype

    def element_address(self, outside: str) -> Vec:
        index, items = self.index(outside), self.field(self.owner, _ITEMS, POINTER)
        return self.code.offset(items, index, self.element.itemsize)

    @property
    def may_be_packed(self) -> bool:
        is_list = self.callee.startswith("list.") or self.node.attrs.get("among") == "items"
        return is_list and self.emitter.objects.may_be_packed(self.node.args[0])

    @contextlib.contextmanager
    def when_packed(self) -> Iterator[None]:
        with self.code.when(self.is_a(self.owner, "runtime.Packed")):
            yield

    def own_attribute(self, otherwise: str) -> Vec:
        name = self.emitter.scalar(self.node.args[1])
        return own_attribute(self.code, self.owner, name, otherwise)

    # Queries

    def answer(self) -> None:
        if self.callee == "operator.is_":
            found = self.owner.eq(self.emitter.scalar(self.node.args[1]))
        elif self.callee == "runtime.is_exported":
            found = self.field(self.owner, _EXPORTS)
        elif "among" in self.node.attrs:
            found = self.drops_quietly()
        elif self.access.routine:
            self.require((found := self.call(INT64)) >= 0)
        else:
            found = self.field(self.owner, _SIZE)
        self.emitter.values[self.node.result] = found.astype(self.node.result.dtype)

    def drops_quietly(self) -> Vec:
        """A list's item or an attribute. It is nearly always a number, which needs no call."""
        code, general, done = self.code, self.code.label(), self.code.label()
        answer = code.variable(code.constant(1))
        if self.node.attrs["among"] == "items":
            index = self.index(general)
            if self.may_be_packed:
                with self.when_packed():
                    code.jump_if(code.load(self.tag_address(index), _BYTE).ne(REFERENCE), done)
            old = code.load(self.item_address(index), POINTER)
        else:
            old = self.own_attribute(general)
        code.jump_if(self.is_a(old, "float") | self.is_a(old, "int"), done)
        code.go_on_at(general)
        answer.set(self.call(INT64))
        code.go_on_at(done)
        return answer.get()

    # Fetches

    def fetch(self) -> None:
        emitter, node = self.emitter, self.node
        if self.callee == "runtime.split_number":
            self.split(node)
        elif unboxing := emitter.objects.unboxings.get(node.result):
            if unboxing.results[1:]:
                self.split(unboxing)
            else:
                self.number(unboxing.result)
        elif "element" in node.attrs:
            element = self.code.load(
                self.element_address(emitter.failure(Cause.FAILED)), self.element
            )
            emitter.values[node.result] = element.astype(node.result.dtype)
        elif node.result.type in TAGS:
            self.number(node.result)
        elif node.result.type == OBJECT:
            self.hold(self.located())
        else:
            slot = emitter.slots[node.result] = emitter.calls.new_slots(is_reference(node.result))
            operands = map(self.code.constant, (_format(node.result), slot))
            found = self.located()
            self.require(
                self.code.call("pijit_take", emitter.run, found, *operands, result=INT64).ne(0)
            )
            emitter.calls.rewind()
            hosts.receive(emitter, node, emitter.failure(Cause.FAILED))

    def located(self) -> Vec:
        """The object, borrowed."""
        code = self.code
        if self.callee == "runtime.split_number":
            return self.owner
        if self.callee == "runtime.choose":
            found, *others = map(self.emitter.scalar, self.node.args[1:])
            for position, other in enumerate(others, 1):
                found = self.owner.eq(position).select(other, found)
            return found.eq(None).select(self.emitter.calls.refer_to(Named("None")), found)
        if self.callee == "runtime.expect" and not self.node.result.is_array:
            self.require(self.class_seen().eq(self.emitter.scalar(self.node.args[1])))
            return self.owner
        if self.callee == "type":
            return self.class_seen()
        if self.callee == "object.__getattribute__":
            general, done = code.label(), code.label()
            held = code.variable(self.own_attribute(general))
            code.jump(done)
            code.start(general)
            held.set(self.call(POINTER))
            self.require(held.get().ne(None))
            code.go_on_at(done)
            return held.get()
        if self.access.routine:
            self.require((found := self.call(POINTER)).ne(None))
            return found
        index = self.index(self.emitter.failure(Cause.FAILED))
        if self.may_be_packed:
            with self.when_packed():
                tag = code.load(self.tag_address(index), _BYTE)
                with code.when(tag.ne(REFERENCE), rarely=True):
                    boxed = code.call("pijit_box_item", self.owner, index, result=POINTER)
                    self.require(boxed.ne(None))
        return code.load(self.item_address(index), POINTER)

    def hold(self, found: Vec) -> None:
        emitter, code, (first, *_), result = (
            self.emitter,
            self.code,
            self.node.args,
            self.node.result,
        )
        emitter.values[result] = found
        if self.callee == "runtime.expect":  # whatever keeps its operand keeps it
            emitter.slots.update({result: emitter.slots[first]} if first in emitter.slots else {})
            return
        slot = emitter.slots[result] = emitter.calls.new_slots()
        with code.when(code.load(code.offset(emitter.slot_memory, slot, 8), POINTER).ne(found)):
            code.call("pijit_hold", emitter.run, code.constant(slot), found)

    def number(self, result: Value) -> None:
        code, value, done = self.code, Variable(self.code, result.dtype), self.code.label()
        if self.may_be_packed:
            index = self.index(self.emitter.failure(Cause.FAILED))
            place = self.item_address(index)
            with self.when_packed():
                tag = code.load(self.tag_address(index), _BYTE)
                value.set(code.load(place, result.dtype))
                code.jump_if(tag.eq(TAGS[result.type]), done)
                self.require(tag.eq(REFERENCE))
            found = code.load(place, POINTER)
        else:
            found = self.located()
        value.set(self.unboxed(found, result.type))
        code.go_on_at(done)
        self.emitter.values[result] = value.get()

    def unboxed(self, found: Vec, type: Type) -> Vec:
        code, calls = self.code, self.emitter.calls
        assert isinstance(type, ScalarType)
        self.require(self.is_a(found, BOXES.get(type) or ("int" if type == PYTHON_INT else "bool")))
        if type == PYTHON_BOOL:
            return found.eq(calls.refer_to(Named("True")))
        if type != PYTHON_INT:
            return self.field(found, _SIZE, type.dtype)
        size = self.field(found, _SIZE)
        # From 3.12 the lowest two bits hold one less the sign, and the digits are counted from 8.
        has_tag = sys.version_info >= (3, 12)
        sign, is_long = (1 - (size & 3), size >= 16) if has_tag else (size, abs(size) > 1)
        value = code.variable(sign * self.field(found, _ITEMS, _DIGIT).astype(INT64))
        with code.when(is_long, rarely=True):
            self.require(code.call("pijit_number", found, calls.words, result=INT64).ne(0))
            value.set(code.load(calls.words, INT64))
        return value.get()

    def split(self, split: Node) -> None:
        """Fetch a number that may be an int or a float, and Python's or NumPy's."""
        code, words, done = self.code, self.emitter.calls.words, self.code.label()
        tag, word = Variable(code, INT64), Variable(code, INT64)
        if self.may_be_packed:
            index = self.index(self.emitter.failure(Cause.FAILED))
            place = self.item_address(index)
            with self.when_packed():
                tag.set(code.load(self.tag_address(index), _BYTE).astype(INT64))
                word.set(code.load(place, INT64))
                code.jump_if(tag.get() >= INT_TAG, done)
                self.require(tag.get().eq(REFERENCE))
            found = code.load(place, POINTER)
        else:
            found = self.located()
        with code.when(self.is_a(found, "float")):
            tag.set(code.constant(FLOAT_TAG))
            word.set(self.field(found, _SIZE))
            code.jump(done)
            code.start(code.label())
        tag.set(code.call("pijit_number", found, words, result=INT64))
        word.set(code.load(words, INT64))
        self.require(tag.get().ne(0))
        code.go_on_at(done)
        is_float, bits = tag.get() >= FLOAT_TAG, word.get()
        real = is_float.select(bits.view(FLOAT64), 0.0)
        parts = is_float, (tag.get() & 1).ne(0), is_float.select(0, bits), real
        self.emitter.values.update(zip(split.results, parts, strict=True))

    # Stores

    def store(self) -> None:
        emitter, code = self.emitter, self.code
        values = self.node.args[1 + bool(self.access.keys) :]
        general, done = code.label(), code.label()
        if self.callee in ("list.append", "list.__setitem__") and values[0].type in TAGS:
            self.store_number(values[0], general, done)
        elif self.callee == "object.__setattr__" and values[0].type in BOXES:
            self.overwrite(self.own_attribute(general), values[0], general, done)
        elif "element" in self.node.attrs:
            self.store_element(emitter.scalar(values[0]), general, done)
        code.go_on_at(general)
        emitter.calls.write(emitter.words(values))
        status = self.call(INT64, *(code.constant(_format(value)) for value in values))
        code.jump_if(status.ne(0), emitter.failure(Cause.RAISED), rarely=True)
        code.go_on_at(done)

    def store_number(self, value: Value, general: str, done: str) -> None:
        """In a packed list, or over a number that nothing but its list refers to."""
        code, number, appends = self.code, self.emitter.scalar(value), not self.access.keys
        number = number.astype(INT64) if number.kind == "b" else number
        if not self.may_be_packed and (appends or value.type not in BOXES):
            return
        index = self.field(self.owner, _SIZE) if appends else self.index(general)
        place = self.item_address(index)
        if self.may_be_packed:
            with self.when_packed():
                tag = self.tag_address(index)
                if appends:
                    has_room = index < self.field(self.owner, _CAPACITY)
                else:
                    has_room = code.load(tag, _BYTE).ne(REFERENCE)
                code.jump_unless(has_room & ~number.is_nan(), general, rarely=True)
                code.store(tag, code.constant(TAGS[value.type], _BYTE))
                code.store(place, number)
                if appends:
                    code.store(self.address(self.owner, _SIZE), index + 1)
                code.jump(done)
                code.start(code.label())
        if not appends and value.type in BOXES:
            self.overwrite(code.load(place, POINTER), value, general, done)

    def overwrite(self, old: Vec, value: Value, general: str, done: str) -> None:
        code = self.code
        is_private = self.field(old, _COUNT).eq(1) & self.is_a(old, BOXES[value.type])
        code.jump_unless(is_private, general, rarely=True)
        code.store(self.address(old, _SIZE), self.emitter.scalar(value))
        code.jump(done)
        code.start(code.label())

    def store_element(self, number: Vec, general: str, done: str) -> None:
        """An integer that does not fit is left to CPython, which raises."""
        code = self.code
        if number.dtype == INT64 and self.element.kind in "iu":
            limits = np.iinfo(self.element)
            fits = (number >= limits.min) & (number <= min(limits.max, 2**63 - 1))
            code.jump_unless(fits, general, rarely=True)
        elif number.dtype not in (INT64, FLOAT64) or self.element.kind != "f":
            return
        element = number.astype(FLOAT64) if self.element.kind == "f" else number
        code.store(self.element_address(general), element.astype(self.element))
        code.jump(done)
        code.start(code.label())
