"""Mirrors: which copy of each byte is current, the host's or the device's.

Of an array that is not resident, compiled code knows only the host's addresses, so views and
aliasing need nothing of their own. A stretch of them gets a *mirror* on the device. Bytes move when
one side reads what the other has written.

The queue keeps the `places` of each launch, and repeats it without asking. So whatever the host
does to a mirror clears them.
"""

from __future__ import annotations

import bisect
import contextlib
import ctypes
import enum
import math
import weakref
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from ._queue import Queue
from .device import Pointer
from .views import Array, Span, Spans, View, hull, overlap

ALIGNMENT = 16  # an address keeps its remainder on the device, so that elements stay aligned
Place = tuple[Pointer, int]  # the address on the device of an array's first element


class Home(enum.Enum):
    """Where code other than the program's would look for the data."""

    NOWHERE = enum.auto()  # only the program knows of it
    HOST = enum.auto()
    DEVICE = enum.auto()


class Mirror:
    def __init__(self, queue: Queue, span: Span, home: Home) -> None:
        self.queue, self.span, self.home = queue, span, home
        self.buffer: Pointer | None = None
        self.distance = 0  # from an address of the host's to the device's
        self.keepers: list[Array | weakref.ref[Array]] = []  # of the host's memory
        self.whole: Any = None  # the device's object for all of it, once there is one
        self.zeros = Spans()  # that neither side has filled in yet
        self.host_only, self.device_only = Spans(), Spans()
        # Views that the device wrote. Their gaps are not copied back, as other threads may be
        # writing there. The device is current throughout their spans.
        self.strided: dict[View, Span] = {}

    def attach(self, buffer: Pointer, offset: int) -> None:
        self.buffer, self.distance = buffer, buffer.ptr + offset - self.span[0]

    def device_reads(self, span: Span) -> None:
        for low, high in self.zeros.take(self.span) if self.zeros else ():
            self.queue.zero(low + self.distance, high - low)
            self.device_only.add((low, high))
        for low, high in self.host_only.take(span):
            self.queue.upload(low + self.distance, low, high - low)

    def device_writes(self, view: View, span: Span) -> None:
        """Every element of the view, which are distinct, is about to be written."""
        has_gaps = span[1] - span[0] > math.prod(view.shape) * view.dtype.itemsize
        if self.host_only or self.zeros:
            if not has_gaps:
                self.host_only.take(span)
                self.zeros.take(span)
            self.device_reads(span)
        if not has_gaps or self.home is not Home.HOST:
            self.device_only.add(span)
        elif self.device_only.within(span) != [span]:
            self.strided[view] = span

    def host_zeroes(self) -> None:
        self.queue.places.clear()
        self.zeros.add(self.span)

    def _fetch(self, span: Span) -> None:
        self.queue.places.clear()
        for low, high in self.zeros.take(span):
            ctypes.memset(low, 0, high - low)
            self.host_only.add((low, high))
        for low, high in self.device_only.take(span):
            self.queue.download(low, low + self.distance, high - low)

    def host_reads(self, span: Span) -> None:
        self._fetch(span)
        if views := [view for view, written in self.strided.items() if overlap(span, written)]:
            low, high = hull(map(self.strided.pop, views))
            staging = np.empty(high - low, np.uint8)
            start = View.of(staging).address
            self.queue.download(start, low + self.distance, high - low)
            for view in views:
                view.array()[...] = view.moved(start - low).array()

    def host_writes(self, span: Span) -> None:
        self.host_reads(span)
        self.host_only.add(span)

    def host_reads_element(self, span: Span) -> None:
        """Unlike `host_reads`, it never brings back a whole view."""
        if any(overlap(span, written) for written in self.strided.values()):
            self.device_only.add(span)
        self._fetch(span)

    def host_wrote_element(self, span: Span) -> None:
        self.queue.places.clear()
        self.zeros.take(span)
        self.device_only.take(span)
        self.host_only.add(span)
        if any(overlap(span, written) for written in self.strided.values()):
            self.device_reads(span)

    def go_home(self) -> None:
        """Bring up to date the copy that other code sees."""
        if self.home is Home.DEVICE:
            self.device_reads(self.span)
        else:
            self.host_reads(self.span)


class Mirrors:
    """Those of one run. They never overlap."""

    def __init__(self, queue: Queue) -> None:
        self.queue = queue
        self._lows: list[int] = []
        self._mirrors: dict[int, Mirror] = {}
        self._dead: list[Mirror] = []
        self._merges = 0

    def all(self) -> list[Mirror]:
        self._bury()
        return list(self._mirrors.values())

    def find(self, span: Span) -> list[Mirror]:
        """Those that overlap a span."""
        self._bury()
        first = max(bisect.bisect_right(self._lows, span[0]) - 1, 0)
        lows = self._lows[first : bisect.bisect_left(self._lows, span[1])]
        return [mirror for low in lows if overlap((mirror := self._mirrors[low]).span, span)]

    def of(self, array: Array, span: Span) -> Mirror:
        """An array's mirror. One that is new covers all of its base."""
        if not array.size:
            return Mirror(self.queue, span, Home.NOWHERE)
        self._bury()
        if after := bisect.bisect_right(self._lows, span[0]):
            mirror = self._mirrors[self._lows[after - 1]]
            if span[1] <= mirror.span[1]:
                return mirror
        while isinstance(array.base, np.ndarray):
            array = array.base
        return self.adopt(array, hull([span, View.of(array).span]))

    def adopt(self, array: Array, span: Span) -> Mirror:
        """Mirror memory that is current on the host, in one piece with all that it overlaps."""
        merged = self.find(span)
        kept = [k() if isinstance(k, weakref.ref) else k for old in merged for k in old.keepers]
        for old in merged:
            old.host_reads(old.span)
            self._remove(old)
            self._merges += 1
        mirror = self._insert(hull([span, *(old.span for old in merged)]), Home.HOST)
        mirror.host_only.add(mirror.span)
        if merged or not array.flags.owndata:
            mirror.keepers = [array, *(keeper for keeper in kept if keeper is not None)]
        else:
            self._follow(mirror, array)
        return mirror

    def create(self, array: Array, home: Home = Home.NOWHERE) -> Mirror:
        """Mirror a new array, whose contents are not defined yet."""
        self._bury()
        mirror = self._insert(View.of(array).span, home)
        self._follow(mirror, array)
        return mirror

    def allocate(self, size: int, sparing: Collection[Mirror] = ()) -> Pointer:
        """If the device's memory is short, other arrays move to the host to make room."""
        with contextlib.suppress(MemoryError):
            return self.queue.device.allocate(size)
        for mirror in self.all():
            if (
                mirror.buffer is not None
                and mirror.home is not Home.DEVICE
                and mirror not in sparing
            ):
                mirror.host_writes(mirror.span)
                mirror.buffer = None
        return self.queue.device.allocate(size)

    def to_device(self, arrays: Sequence[Array], read_count: int) -> list[Place]:
        """Get ready for the device to read the first arrays, and then write every element of the
        others. Gives the places of both."""
        views = list(map(View.of, arrays))
        spans = [view.span for view in views]
        while True:  # finding one mirror may replace another
            count = self._merges
            mirrors = list(map(self.of, arrays, spans))
            if count == self._merges:
                break
        places, wanted = [], dict[Mirror, list[Span]]()
        for number, mirror in enumerate(mirrors):
            if mirror.buffer is None:
                low, high = mirror.span
                offset = low % ALIGNMENT
                mirror.attach(self.allocate(offset + high - low, sparing=mirrors), offset)
            places.append((mirror.buffer, views[number].address + mirror.distance))
            if number < read_count and (mirror.host_only or mirror.zeros):
                wanted.setdefault(mirror, []).append(spans[number])
        for mirror, parts in wanted.items():
            mirror.device_reads(hull(parts))
        for number in range(read_count, len(arrays)):
            mirrors[number].device_writes(views[number], spans[number])
        return places

    def close(self) -> None:
        """What has outlived the program is a result, or the user's own."""
        mirrors, self._mirrors, self._lows = self.all(), {}, []
        for mirror in mirrors:
            kept = [k() if isinstance(k, weakref.ref) else k for k in mirror.keepers]
            mirror.keepers = []
            if all(keeper is not None for keeper in kept):
                mirror.go_home()

    def _follow(self, mirror: Mirror, owner: Array) -> None:
        """The mirror lasts as long as the array that owns the host's memory."""

        def on_death(reference: object) -> None:
            if mirror.home is Home.DEVICE:  # the host's memory is freed only after this
                mirror.go_home()
            mirror.buffer, mirror.whole, mirror.keepers = None, None, []
            self._dead.append(mirror)
            self.queue.places.clear()

        mirror.keepers = [weakref.ref(owner, on_death)]

    def _bury(self) -> None:
        while self._dead:
            self._remove(self._dead.pop())

    def _insert(self, span: Span, home: Home) -> Mirror:
        bisect.insort(self._lows, span[0])
        mirror = self._mirrors[span[0]] = Mirror(self.queue, span, home)
        return mirror

    def _remove(self, mirror: Mirror) -> None:
        mirror.keepers = []
        del (
            self._mirrors[mirror.span[0]],
            self._lows[bisect.bisect_left(self._lows, mirror.span[0])],
        )
