"""What the source that the `numpy` target prints can call."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from types import TracebackType
from typing import Any

import numpy as np

from ..exits import Cause
from ..ir.layouts import AxisMap

Array = np.ndarray[Any, Any]
Way = tuple[Any, ...]  # a region's name and what a jump gives it, or the program's result
_ITERATIONS_PER_POLL = 64


class _Stop(Exception):
    def __init__(self, cause: Cause, *raised: BaseException) -> None:
        self.cause, self.raised = cause, raised


def check(condition: Any, cause: Cause = Cause.FAILED) -> None:
    if not condition:
        raise _Stop(cause)


def add_in_order(order: str, terms: Array, axes: Any, dtype: Any, keepdims: bool) -> Any:
    """NumPy is led to a tree by the dtype of the terms."""
    if order == "complex":
        total = np.sum(terms.astype(np.result_type(dtype, 1j)), axes, keepdims=keepdims)
        return total.real.copy("K")
    stored = terms.astype(terms.dtype.newbyteorder()) if order == "buffered" else terms
    return np.sum(stored, axes, dtype, keepdims=keepdims)


class Run:
    """One run of a program. It ignores floating-point errors outside `watch` and `host`."""

    def __init__(self) -> None:
        self.work = self.iterations = 0
        self.checkpoint: tuple[Way, int] = (), 0
        self.users_errors = np.geterr()
        self.quiet = np.errstate(all="ignore")

    def __enter__(self) -> Run:
        self.quiet.__enter__()
        return self

    def __exit__(self, kind: Any, error: BaseException | None, trace: TracebackType | None) -> bool:
        self.quiet.__exit__(None, None, None)
        if isinstance(error, MemoryError):
            error = _Stop(Cause.FAILED)
        if not isinstance(error, _Stop):
            return False
        values, outcome = self.checkpoint
        self.failure = outcome + error.cause, self.work, *values, *error.raised
        return True

    def watch(self, compute: Callable[[], Any], always: bool) -> Any:
        reported = {
            k: "ignore" if v == "ignore" and not always else "raise"
            for k, v in self.users_errors.items()
        }
        try:
            with np.errstate(**reported | {"under": "ignore"}):  # type: ignore[arg-type]
                return compute()
        except (ArithmeticError, ValueError):
            raise _Stop(Cause.FAILED) from None

    def arrange(
        self, result: Any, shape: Sequence[int], order: Sequence[int], fresh: bool
    ) -> Array:
        """The result as an array of its own, with this shape and order."""
        self.work += np.size(result)
        if fresh and type(result) is np.ndarray and _is_laid_out(result, shape, order):
            return result
        array = empty(result.dtype, shape, order)
        array[...] = result
        return array

    def call(self, function: Callable[..., Any], operands: Way, replayable: bool) -> Any:
        try:
            with np.errstate(**self.users_errors):
                return function(*operands)
        except BaseException as error:
            if replayable and isinstance(error, Exception):
                raise _Stop(Cause.FAILED) from None
            trace = error.__traceback__  # this frame and the function's give way to the user's
            below = trace and trace.tb_next and trace.tb_next.tb_next
            raise _Stop(Cause.RAISED, error.with_traceback(below)) from None

    def host(
        self, function: Callable[..., Any], operands: Way, replayable: bool, types: list[Any]
    ) -> Any:
        result = self.call(function, operands, replayable)
        results = result if len(types) > 1 and isinstance(result, tuple) else [result][: len(types)]
        check(
            not replayable or (len(results) == len(types) and all(map(_has_type, results, types)))
        )
        return results

    def poll(self, is_valid: Callable[[Any], bool], activation: Any) -> None:
        self.iterations += 1
        if self.iterations % _ITERATIONS_PER_POLL == 0:
            check(self.call(is_valid, (activation,), replayable=False))


def _is_laid_out(
    array: Array, shape: Sequence[int | None], order: Sequence[int], dense: bool = True
) -> bool:
    if array.ndim != len(shape) or any(
        n not in (None, m) for n, m in zip(shape, array.shape, strict=True)
    ):
        return False
    if dense:
        return array.transpose(order).flags.c_contiguous
    steps = [abs(array.strides[axis]) for axis in order if array.shape[axis] > 1]
    return not array.size or (all(steps) and steps == sorted(steps, reverse=True))


def _has_type(value: Any, type_: Any) -> bool:
    if type_ is object:
        return True
    if not isinstance(type_, tuple):
        return type(value) is type_ and (type_ is not int or -(2**63) <= value < 2**63)
    return (
        type(value) is np.ndarray
        and value.dtype.type is type_[0]
        and _is_laid_out(value, *type_[1:])
    )


def size_of(array: Array | None, axis: int) -> np.int64:
    return np.int64(0 if array is None else array.shape[axis])


def empty(dtype: Any, shape: Sequence[int], order: Sequence[int]) -> Array:
    strides, stride = [0] * len(shape), np.dtype(dtype).itemsize
    for axis in reversed(order):
        strides[axis], stride = stride, stride * int(shape[axis])
    return np.ndarray(shape, dtype, strides=strides if stride else None)


def iota(shape: Sequence[int], order: Sequence[int], axis: int) -> Array:
    array = empty(np.int64, shape, order)
    if array.size:
        np.moveaxis(array, axis, -1)[...] = np.arange(shape[axis])
    return array


def flattened(
    array: Array, indices: Sequence[Any], values: Array, rank: int
) -> tuple[Array, Way, Array]:
    """The operands of a scatter, as rows of their own in C order."""
    rows = [
        np.array(np.broadcast_to(x, values.shape).flatten(), ndmin=rank) for x in (values, *indices)
    ]
    return array, tuple(rows[1:]), rows[0]


# A view may have been moved ahead of the checks that make it valid. If they fail it is never read.


def reshape(base: Array | None, shape: Sequence[int]) -> Array | None:
    if base is None or min(shape, default=0) < 0 or base.size != math.prod(shape):
        return None
    return base.reshape(shape)


def view(
    base: Array | None, starts: Sequence[int], axes: AxisMap, shape: Sequence[int]
) -> Array | None:
    if base is None or any(
        axis is None and not 0 <= start < size
        for start, (axis, _), size in zip(starts, axes, base.shape, strict=True)
    ):
        return None
    index: list[Any] = []
    for start, (axis, step) in zip(starts, axes, strict=True):
        if axis is None:
            index.append(start)
        else:
            stop = start + shape[axis] * step
            index.append(
                slice(start, stop if stop >= 0 else None, step) if shape[axis] else slice(0)
            )
    kept = [axis for axis, _ in axes if axis is not None]
    ordered = base[(*index, ...)].transpose(sorted(range(len(kept)), key=kept.__getitem__))
    widened = ordered[(*(slice(None) if axis in kept else None for axis in range(len(shape))), ...)]
    cuts: list[Any] = [*map(slice, shape), ...]  # a new axis may have been cut to nothing
    result: Array = widened[tuple(cuts)]
    return result


def restride(
    base: Array | None,
    steps: Sequence[int],
    axes: Sequence[Sequence[int]],
    shape: Sequence[int],
    read_only: bool,
) -> Array | None:
    if base is None or min(shape, default=0) < 0:
        return None
    strides = [
        step * sum(base.strides[axis] for axis in along)
        for step, along in zip(steps, axes, strict=True)
    ]
    return np.lib.stride_tricks.as_strided(base, shape, strides, writeable=not read_only)


def run_for(body: Callable[..., Way], count: int, *carried: Any) -> Way:
    way: Way = body.__name__, *carried
    for index in range(count):
        way = body(np.int64(index), *way[1:])
        if way[0] != body.__name__:
            break
    return way


def run_while(body: Callable[..., Way], *carried: Any) -> Way:
    way: Way = body.__name__, *carried
    while way[0] == body.__name__:
        way = body(*way[1:])
    return way
