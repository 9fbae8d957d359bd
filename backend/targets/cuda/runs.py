"""What a call needs Python for: the host's arrays, the log, and products."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ...exits import ARRAY_WORK
from ._queue import Queue, is_resident
from .device import Pointer
from .mirrors import ALIGNMENT, Home, Mirror, Mirrors
from .notes import Log
from .views import Array, Span, View, hull, overlap

_FLOPS_PER_NANOSECOND = 32  # of a product on the host
_MOST_RESIDENT = 1 / 64  # of the device's memory; work on more hides what a mirror costs


class Run:
    def __init__(self, queue: Queue) -> None:
        self.queue, self.device, self.mirrors = queue, queue.device, Mirrors(queue)
        self.log = Log(queue, self.mirrors.allocate)
        self._given: list[Span] = []  # of the NumPy arrays that it was given
        # By the identity of an array of the host's: itself, and the device's array that it is.
        self._objects: dict[int, tuple[Array, Any]] = {}

    # Entering and leaving

    def open(self, arrays: Sequence[Array]) -> None:
        """Mirror just these inputs, which may be small parts of their bases. `close` must follow,
        since the collector cannot see that the queue refers to its run."""
        self.queue.run = self
        if arrays:
            self.queue.most_resident = int(self.device.memory * _MOST_RESIDENT)
        for array in filter(np.size, arrays):
            self._given.append(View.of(array).span)
            self.mirrors.adopt(array, self._given[-1])

    def shadow(self, residents: Sequence[Array]) -> list[Array]:
        """An array of the host's for each of these inputs. They overlap as those do."""
        views, objects = list(map(View.of, residents)), list(map(self.queue.export, residents))
        shadows = [np.empty(view.shape, view.dtype) if 0 in view.shape else None for view in views]
        for (low, high), members in _overlapping(views):
            memory = np.empty(high - low + low % ALIGNMENT, np.uint8)[low % ALIGNMENT :]
            mirror = self.mirrors.create(memory, Home.DEVICE)
            mirror.keepers = [memory]
            borrowed = self.device.borrow(low, high - low, [objects[i] for i in members])
            mirror.attach(self.device.pointer(borrowed, 0), 0)
            mirror.device_only.add(mirror.span)
            for i in members:
                address, shape, strides, dtype = views[i]
                shadows[i] = np.ndarray(shape, dtype, memory, address - low, strides)
        arrays = [array for array in shadows if array is not None]
        self._objects |= {id(a): (a, each) for a, each in zip(arrays, objects, strict=True)}
        return arrays

    def export(self, array: Array) -> Any:
        """The array as an object of the device's, unless it is the caller's NumPy array."""
        if id(array) in self._objects:
            return self._objects[id(array)][1]
        span = View.of(array).span
        if any(overlap(span, given) for given in self._given):
            return array
        (on_device,) = self._device_arrays([array], 1)
        mirror = self.mirrors.of(array, span)
        mirror.home = Home.DEVICE
        if array.base is not None:
            return on_device
        if mirror.whole is None:
            mirror.whole = on_device
        return mirror.whole

    def _device_arrays(self, arrays: Sequence[Array], read_count: int) -> list[Any]:
        hosts = [array for array in arrays if not is_resident(array)]
        read_count -= sum(map(is_resident, arrays[:read_count]))
        places = iter(self.mirrors.to_device(hosts, read_count))

        def mirrored(array: Array, buffer: Pointer, address: int) -> Any:
            start = buffer + (address - buffer.ptr)
            return self.device.array(array.shape, array.dtype, start, array.strides)

        return [
            self.queue.wrap(array) if is_resident(array) else mirrored(array, *next(places))
            for array in arrays
        ]

    def close(self) -> None:
        self.queue.run = None
        self.mirrors.close()
        self.log.read()

    # Work for the device

    def place(self, arrays: Sequence[Array], read_count: int) -> list[int]:
        return [address for _, address in self.mirrors.to_device(arrays, read_count)]

    def make_room(self, size: int) -> Pointer:
        return self.mirrors.allocate(size)

    def renew_log(self) -> None:
        self.log.renew()

    def outcome(self) -> np.int64:
        return np.int64(self.log.read())

    def multiply(self, a: Array, b: Array, out: Array) -> None:
        if a.size and b.size:
            left, right, product = self._device_arrays([a, b, out], 2)
            self.device.matmul(left, right, out=product)
        elif out.size:
            (address,) = [View.of(out).address] if is_resident(out) else self.place([out], 0)
            self.queue.zero(address, out.nbytes)
        self.queue.work += ARRAY_WORK + 2 * out.size * a.shape[-1] // _FLOPS_PER_NANOSECOND

    # What the host does to memory

    def created(self, array: Array, zeroed: bool = False) -> None:
        if array.size:
            found = self.mirrors.find(View.of(array).span)
            mirror = found[0] if found else self.mirrors.create(array)
            if zeroed:
                mirror.host_zeroes()

    def _parts(self, span: Span) -> list[tuple[Mirror, Span]]:
        low, high = span
        mirrors = self.mirrors.find(span) if low < high else []
        return [(m, (max(low, m.span[0]), min(high, m.span[1]))) for m in mirrors]

    def reading(self, *arrays: Array | None) -> None:
        for array in arrays:
            for mirror, span in () if array is None else self._parts(View.of(array).span):
                mirror.host_reads(span)

    def writing(self, *arrays: Array | None) -> None:
        for array in arrays:
            for mirror, span in () if array is None else self._parts(View.of(array).span):
                mirror.host_writes(span)

    def sharing(self, *arrays: Array | None) -> None:
        """Python may keep these."""
        for array in arrays:
            for mirror, _ in () if array is None else self._parts(View.of(array).span):
                mirror.home = Home.HOST if mirror.home is Home.NOWHERE else mirror.home

    def loading(self, address: int, size: int) -> None:
        for mirror, span in self._parts((address, address + size)):
            mirror.host_reads_element(span)

    def stored(self, address: int, size: int) -> None:
        for mirror, span in self._parts((address, address + size)):
            mirror.host_wrote_element(span)

    def revealing(self, may_write: bool) -> None:
        """Python is about to look into its objects, and may find there any array that it knows."""
        self.log.read()
        for mirror in self.mirrors.all():
            if mirror.home is Home.HOST and may_write:
                mirror.host_writes(mirror.span)
            elif mirror.home is not Home.NOWHERE:
                mirror.go_home()


def _overlapping(views: Sequence[View]) -> list[tuple[Span, list[int]]]:
    """The views that have elements, by number, in groups whose spans are apart."""
    groups: list[tuple[Span, list[int]]] = []
    for span, number in sorted((v.span, i) for i, v in enumerate(views) if 0 not in v.shape):
        if groups and overlap(span, groups[-1][0]):
            groups[-1] = hull([span, groups[-1][0]]), [*groups[-1][1], number]
        else:
            groups.append((span, [number]))
    return groups
