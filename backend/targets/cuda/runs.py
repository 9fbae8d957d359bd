"""One run of a program: the methods that its machine code calls, and how it starts and ends."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ...exits import ARRAY_WORK
from .devices import Device
from .launches import Launch
from .mirrors import ALIGNMENT, Home, Mirror, Mirrors
from .notes import Log
from .views import Array, Span, View, hull, overlap, stand_in

_FLOPS_PER_NANOSECOND = 32  # of a product on the host


class Run:
    def __init__(self, device: Device, launches: Sequence[Launch]) -> None:
        self.device, self.launches = device, launches
        self.mirrors, self.log = Mirrors(device), Log(device)
        self.work = 0
        self._given: list[Span] = []  # of the NumPy arrays that it was given
        # By the identity of an array of the host's: itself, and the device's array that it is.
        self._objects: dict[int, tuple[Array, Any]] = {}

    # Entering and leaving

    def take(self, arrays: Sequence[Array]) -> None:
        """Mirror just these inputs, which may be small parts of their bases."""
        for array in filter(np.size, arrays):
            self._given.append(View.of(array).span)
            self.mirrors.adopt(array, self._given[-1])

    def shadow(self, objects: Sequence[Any]) -> list[Array]:
        """An array of the host's for each of the device's. They overlap as those do."""
        described = [stand_in(each) for each in objects]
        views = [View.of(array) for array in described if array is not None]
        assert len(views) == len(objects), "guards have tested them"
        shadows = [np.empty(view.shape, view.dtype) if 0 in view.shape else None for view in views]
        for (low, high), members in _overlapping(views):
            memory = np.empty(high - low + low % ALIGNMENT, np.uint8)[low % ALIGNMENT :]
            mirror = self.mirrors.create(memory, Home.DEVICE)
            mirror.keepers = [memory]
            mirror.attach(self.device.borrow(low, high - low, [objects[i] for i in members]), 0)
            mirror.device_only.add(mirror.span)
            for i in members:
                address, shape, strides, dtype = views[i]
                shadows[i] = np.ndarray(shape, dtype, memory, address - low, strides)
        arrays = [array for array in shadows if array is not None]
        self._objects |= {id(a): (a, each) for a, each in zip(arrays, objects, strict=True)}
        return arrays

    def export(self, array: Array | None) -> Any:
        """The array as an object of the device's, unless it is the caller's NumPy array."""
        if array is None or id(array) in self._objects:
            return array if array is None else self._objects[id(array)][1]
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
        places = zip(arrays, self.mirrors.to_device(arrays, read_count), strict=True)
        return [
            self.device.array(buffer, View(address, array.shape, array.strides, array.dtype))
            for array, (buffer, address) in places
        ]

    def close(self) -> None:
        self.mirrors.close()
        self.log.read()

    # Work for the device

    def launch(self, number: int, *operands: Any) -> np.int64:
        cause, work = self.launches[number](self.mirrors, self.log, operands)
        self.work += work
        return np.int64(cause)

    def multiply(self, a: Array, b: Array, out: Array) -> None:
        if a.size and b.size:
            self.device.matmul(*self._device_arrays([a, b, out], 2))
        else:
            self.created(out, zeroed=True)
        self.work += ARRAY_WORK + 2 * math.prod(out.shape) * a.shape[-1] // _FLOPS_PER_NANOSECOND

    # What the host does to memory

    def created(self, array: Array, zeroed: bool = False) -> None:
        if array.size:
            found = self.mirrors.find(View.of(array).span)
            mirror = found[0] if found else self.mirrors.create(array)
            if zeroed:
                mirror.zeros.add(mirror.span)

    def _parts(self, view: View) -> list[tuple[Mirror, Span]]:
        low, high = span = view.span
        mirrors = self.mirrors.find(span) if low < high else []
        return [(m, (max(low, m.span[0]), min(high, m.span[1]))) for m in mirrors]

    def reading(self, *arrays: Array | None) -> None:
        for array in arrays:
            for mirror, span in () if array is None else self._parts(View.of(array)):
                mirror.host_reads(span)

    def writing(self, *arrays: Array | None) -> None:
        for array in arrays:
            for mirror, span in () if array is None else self._parts(View.of(array)):
                mirror.host_writes(span)

    def sharing(self, *arrays: Array | None) -> None:
        """Python may keep these."""
        for array in arrays:
            for mirror, _ in () if array is None else self._parts(View.of(array)):
                mirror.home = Home.HOST if mirror.home is Home.NOWHERE else mirror.home

    def loading(self, array: Array, *indices: int) -> None:
        for mirror, span in self._parts(View.of(array).element(indices)):
            mirror.host_reads_element(span)

    def stored(self, array: Array, *indices: int) -> None:
        for mirror, span in self._parts(View.of(array).element(indices)):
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
