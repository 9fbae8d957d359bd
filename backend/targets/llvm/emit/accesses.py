"""Addresses, loads and stores: where the elements that a vector holds lie in memory."""

from __future__ import annotations

import enum
from collections.abc import Collection, Mapping

import numpy as np

from .... import machine
from ....ir.types import DType
from ....machine import LINE
from ....nest.ir import Access
from ....nest.schedule import Prefetch, Tail
from ....ops.vec import Vec
from ....records import field, record
from ..instructions.code import POINTER, Code, Variable, typed
from .context import NestContext


class Lanes(enum.Enum):
    """Which elements the lanes of a vector hold."""

    ALONG = enum.auto()  # consecutive ones of a row
    ACROSS = enum.auto()  # the same one of consecutive rows
    COLLAPSED = enum.auto()  # those of several loops, at the `offsets`
    PACKED = enum.auto()  # consecutive ones of a contiguous copy of the row


@record
class Span:
    """The elements that one run of a loop's body takes."""

    index: Vec  # of the first, in the row
    width: int
    tail: Tail | None = None  # masked or padded, if only some lanes are `present`
    present: Vec | None = None  # as a mask if it is masked, and as a count if it is padded
    registers: Mapping[Access, Variable] = field(default_factory=dict)  # that stand for memory


@record
class Memory:
    """The accesses of a nest, in the row that is being written."""

    context: NestContext
    lanes: Lanes = Lanes.ALONG
    rows: int = 1  # that are taken at once
    streamed: Collection[Access] = ()
    offsets: Mapping[Access, list[int]] = field(default_factory=dict)  # of each lane, in elements
    indices: list[Vec] = field(default_factory=list)  # of the outer loops
    starts: dict[Access, Vec] = field(default_factory=dict)  # of the row

    def __post_init__(self) -> None:
        self.function = self.context.function

    def locate(self, access: Access) -> None:
        pointer = self.context.data(access.array)
        for loop, (index, axis) in enumerate(zip(self.indices, access.axes, strict=False)):
            if axis is not None:
                ahead = access.ahead[1] if access.ahead[0] == loop else 0
                stride = self.context.stride(access.array, axis)
                pointer = self.function.offset(pointer, (index + ahead) * stride)
        self.starts[access] = pointer

    # Each of these gives one address if the elements are consecutive, and otherwise one for each.

    def addresses(self, access: Access, index: Vec, width: int) -> list[Vec]:
        function, start, axis = self.function, self.starts[access], access.axes[-1]
        if access.is_contiguous or axis is None or self.lanes is Lanes.PACKED:
            return self._in_each_row(
                access, function.offset(start, index, access.array.dtype.itemsize)
            )
        stride = self.context.stride(access.array, axis)
        first = function.offset(start, index * stride)
        if self.lanes is Lanes.ACROSS:
            return self._in_each_row(access, first)
        return [function.offset(first, stride * lane) for lane in range(width)]

    def row_addresses(self, access: Access) -> list[Vec]:
        """Of an access that does not move along the row."""
        return self._in_each_row(access, self.starts[access])

    def _in_each_row(self, access: Access, first: Vec) -> list[Vec]:
        if self.lanes is not Lanes.ACROSS:
            return [first]
        axis, function = access.axes[-2], self.function
        stride = function.constant(0) if axis is None else self.context.stride(access.array, axis)
        if stride.known == access.array.dtype.itemsize:
            return [first]
        return [function.offset(first, stride * row) for row in range(self.rows)]

    # Loads

    def load(self, access: Access, span: Span) -> Vec:
        function, dtype, index, width = self.function, access.array.dtype, span.index, span.width
        if access in span.registers:
            return span.registers[access].get()
        if span.present is not None:
            (start,) = self.addresses(access, index, width)
            if span.tail is Tail.PADDED:
                return function.load_where(
                    start, self.padding_mask(span, dtype), function.constant(0, dtype, width)
                )
            # Spare lanes repeat the first element, so they meet no error of their own.
            return function.load_where(
                start, span.present, function.splat(function.load(start, dtype), width)
            )
        if self.lanes is Lanes.COLLAPSED:
            return self._load_shuffled(access, span)
        if width >= 4 and self.lanes is Lanes.ALONG and (step := access.short_step):
            return function.load_every(self.addresses(access, index, 1)[0], step, dtype, width)
        return function.load_from(self.addresses(access, index, width), dtype, width)

    def padding_mask(self, span: Span, dtype: DType) -> Vec:
        """The lanes that are present. It is computed in integers as wide as the elements."""
        assert span.present is not None
        function, integer = self.function, np.dtype(f"i{dtype.itemsize}")
        places = function.counting_from(function.constant(0), span.width).astype(integer)
        return places < function.splat(span.present.astype(integer), span.width)

    def _load_shuffled(self, access: Access, span: Span) -> Vec:
        """Read the stretch of memory that holds the elements, and shuffle them into place."""
        function, dtype, width = self.function, access.array.dtype, span.width
        offsets = self.offsets[access][span.index.known : span.index.known + width]
        start = function.offset(self.starts[access], min(offsets), dtype.itemsize)
        places = [offset - min(offsets) for offset in offsets]
        if not any(places):
            return function.splat(function.load(start, dtype), width)
        if places == list(range(width)):
            return function.load(start, dtype, width)
        if self.context.is_inline or dtype.kind != "f":  # a masked load would wait for new stores
            addresses = [function.offset(start, place, dtype.itemsize) for place in places]
            return function.load_from(addresses, dtype, width)
        numbers = function.counting_from(function.constant(0), 1 << max(places).bit_length())
        zeros = function.constant(0, dtype, numbers.width)
        stretch = function.load_where(start, numbers <= max(places), zeros)
        return function.shuffle(stretch, stretch, places)

    def prefetch(self, access: Access, prefetch: Prefetch, span: Span) -> None:
        function, distance = self.function, self.function.constant(prefetch.distance)
        if (access.is_contiguous and span.width == 1) or self.is_streamed(access, span.width):
            return
        if prefetch.by_rows and (axis := access.axes[-2]) is not None:
            row = self.context.stride(access.array, axis) * self.rows
            distance = row * -(-prefetch.distance // row.known) if (row.known or 0) > 0 else row
        size = span.width * access.array.dtype.itemsize if access.is_contiguous else 1
        for address in self.addresses(access, span.index, span.width):
            for line in range(0, size, LINE):
                function.prefetch(function.offset(address, distance + line))

    # Stores

    def is_streamed(self, access: Access, width: int) -> bool:
        return access in self.streamed and width * access.array.dtype.itemsize % LINE == 0

    def store(
        self, access: Access, span: Span, vec: Vec, mask: Vec | None, puts_back: bool
    ) -> None:
        """`puts_back` if some lanes may hold what is there."""
        if access in span.registers:
            span.registers[access].set(vec)
            return
        function, addresses = self.function, self.addresses(access, span.index, vec.width)
        if span.present is not None:
            function.store_where(
                addresses[0], span.present if mask is None else span.present & mask, vec
            )
        elif mask is not None:
            store_masked(function, addresses, mask, vec)
        elif self.is_streamed(access, vec.width):
            _stream(function, addresses[0], vec)
        else:
            with function.storing_every_lane(vec.width > 1 and puts_back):
                function.store_at(addresses, vec)


def store_masked(code: Code, addresses: list[Vec], mask: Vec, vec: Vec) -> None:
    """Leave the elements outside the mask untouched, whatever their dtype and strides."""
    width, itemsize = vec.width, vec.dtype.itemsize
    has_instruction = machine.has_masks() or (machine.vector_bytes() >= 32 and itemsize >= 4)
    if len(addresses) < width and has_instruction:
        if vec.kind == "c":
            order = [i // 2 + i % 2 * width for i in range(2 * width)]
            mask, vec = code.shuffle(mask, mask, order), code.shuffle(vec.real, vec.imag, order)
        code.store_where(addresses[0], mask, vec.astype(np.uint8) if vec.kind == "b" else vec)
        return
    # A branch on the mask would often be mispredicted, so the other elements go to a spare place.
    spare = code.reserve_bytes(itemsize)
    for i in range(width):
        address = addresses[i] if addresses[1:] else code.offset(addresses[0], i, itemsize)
        is_wanted, element = (code.extract(x, i) for x in (mask, vec))
        with code.storing_every_lane(True):
            code.store(is_wanted.select(address, spare), element)


def past_a_line(code: Code, address: Vec) -> Vec:
    """In bytes."""
    return code.distance(code.constant(None, POINTER), address) & LINE - 1


def _stream(code: Code, address: Vec, vec: Vec) -> None:
    """Store past the cache, which saves reading the line first. The store for an address that is
    not aligned is volatile, or LLVM would merge the two."""
    past = past_a_line(code, address)
    with code.when(past.eq(0)):
        code.do(f"store {typed(vec)}, {typed(address)}, align {LINE}, !nontemporal !{{i32 1}}")
    with code.when(past.ne(0)), code.storing_every_lane(True):
        code.store(address, vec)
