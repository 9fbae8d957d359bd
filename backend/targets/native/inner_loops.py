"""Calls a ufunc's inner loop by its pointer. `runtime/ufuncs.c` is the other side.

The loop's results are always the right ones. If it also leaves a floating-point flag or an
exception, NumPy makes the same call from the user's line, and warns or raises as it sees fit.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from ...exits import Cause
from ...ir.graph import Node, Value
from ...ir.types import INT64
from ...ops.vec import Vec
from ...origins import HostCall, Named
from ...runtime import thread_count
from . import POINTER, hosts

if TYPE_CHECKING:
    from .emitter import FunctionEmitter

_FLAGGED, _RAISED = 1, 2
_ANY, _PRODUCT, _REPLACEABLE = range(3)  # what the runtime is told of a loop

# For each operand, the number n of each core dimension, or ~n for an optional one that it lacks.
Core = Sequence[Sequence[int]]


class _Operand(NamedTuple):
    value: Value
    data: Vec
    shape: Sequence[Vec]
    strides: Sequence[Vec]
    outer_rank: int

    def stride(self, axis: int) -> Vec:
        """An axis of size one, or one that it lacks, has no stride."""
        if axis < 0:
            return self.data.machine.constant(0, INT64, 1)
        size, stride = self.shape[axis], self.strides[axis]
        if size.known is None:
            return size.eq(1).select(0, stride)
        return stride.like(0) if size.known == 1 else stride


def write_call(emitter: FunctionEmitter, node: Node) -> None:
    code = emitter.function
    ufunc, inputs = hosts.subject(emitter, node, node.attrs["ufunc"])
    for result in node.results:
        if result.is_array:
            emitter.allocate(result, "stack" in node.attrs)
    values = [*inputs, *node.results]
    core: Core = node.attrs.get("core", [()] * len(values))
    operands = [_operand(emitter, *pair) for pair in zip(values, core, strict=True)]
    for operand in operands[: len(inputs)]:
        if not operand.value.is_array:
            code.store(operand.data, emitter.scalar(operand.value))

    axes, is_product = (
        _outer_axes(emitter, operands, has_core=any(core)),
        _is_product(emitter, node),
    )
    *outer, (count, *steps) = [*axes, _unit_axis(emitter, operands)] if is_product else axes
    sizes, core_steps = _core_layout(emitter, operands, core)
    words = [operand.data for operand in operands] + [word for axis in outer for word in axis]
    emitter.calls.write([*words, count, *sizes, *steps, *core_steps])
    elements = functools.reduce(operator.add, (_product(emitter, x.shape) for x in operands))
    numbers = map(code.constant, (node.attrs.get("loop", 0), len(outer), 1 + len(sizes)))
    threads = code.constant(thread_count() if is_product or _may_share(node) else 0)
    manner = _REPLACEABLE if is_product else _PRODUCT if _is_matmul(node) else _ANY
    is_foreign = node.attrs["ufunc"] == "_0"
    caller = (
        emitter.calls.refer_to(Named("muted_caller()"))
        if is_foreign
        else code.constant(None, POINTER)
    )
    details = *numbers, elements, threads, code.constant(manner), caller
    status = code.call("pijit_loop", emitter.run, ufunc, *details, result=INT64)
    with code.when(status >= (_RAISED if "quiet" in node.attrs else _FLAGGED), rarely=True):
        hosts.call(emitter, HostCall.of(node), node.args, [], replayable=True)
    for operand in operands[len(inputs) :]:
        if not operand.value.is_array:
            emitter.values[operand.value] = code.load(operand.data, operand.value.dtype)


def write_product_alone(emitter: FunctionEmitter, node: Node) -> None:
    """A product of matrices by this thread, which cannot ask NumPy for a warning."""
    code, core = emitter.function, node.attrs["core"]
    emitter.allocate(node.result, "stack" in node.attrs)
    operands = [
        _operand(emitter, *pair) for pair in zip(node.args + node.results, core, strict=True)
    ]
    axes = _outer_axes(emitter, operands, has_core=True)
    sizes, steps = _core_layout(emitter, operands, core)
    data = [operand.data for operand in operands]
    emitter.calls.write([*data, *sizes, *steps, *(word for axis in axes for word in axis)])
    numbers = map(code.constant, (len(axes), node.result.dtype.itemsize))
    status = code.call("pijit_multiply", emitter.calls.words, *numbers, result=INT64)
    code.jump_if(status.ne(0), emitter.failure(Cause.FINITE), rarely=True)


def _may_share(node: Node) -> bool:
    """Threads may split NumPy's own transforms, stacks of products and elementwise loops over
    floats. Another library's may keep its error settings by thread."""
    name = node.attrs["ufunc"]
    is_plain = name.startswith("np.fft.") or (name != "_0" and "core" not in node.attrs)
    is_plain = is_plain or _is_matmul(node)
    return is_plain and node.results[0].dtype.kind in "fc" and "whole" not in node.attrs


def _is_matmul(node: Node) -> bool:
    return bool(node.attrs["ufunc"] == "np.matmul")


def _is_product(emitter: FunctionEmitter, node: Node) -> bool:
    """Whether `runtime/matmul.c` may stand in. It walks every outer axis itself. Where products
    have warned, BLAS would only have to repeat them."""
    is_real = node.results[0].dtype.kind == "f"
    has_warned = Cause.SILENT in emitter.settings.refuted and "quiet" not in node.attrs
    is_free = not ("numpys_own" in node.attrs or has_warned)
    return _is_matmul(node) and is_real and is_free


def _operand(emitter: FunctionEmitter, value: Value, dimensions: Sequence[int]) -> _Operand:
    if not value.is_array:
        return _Operand(value, emitter.function.reserve_bytes(value.dtype.itemsize), (), (), 0)
    array = emitter.array(value)
    outer_rank = len(value.shape) - sum(number >= 0 for number in dimensions)
    return _Operand(value, array.data, array.shape, array.strides, outer_rank)


def _product(emitter: FunctionEmitter, sizes: Sequence[Vec]) -> Vec:
    return functools.reduce(operator.mul, sizes, emitter.function.constant(1))


def _outer_axes(
    emitter: FunctionEmitter, operands: Sequence[_Operand], has_core: bool
) -> list[list[Vec]]:
    """The size and every operand's stride for each axis that broadcasts, the slowest first."""
    result, constant = operands[-1], emitter.function.constant
    arrays = [operand.value.array for operand in operands if operand.value.is_array]
    forms = {(array.shape, array.layout) for array in arrays}
    if not has_core and len(forms) <= 1:  # the result is dense, so all are one run of elements
        # As in NumPy, only a scalar input has no step. The steps can decide a loop's last bits.
        moves = [bool(x.shape) or x.value.node is result.value.node for x in operands]
        steps = (constant(x.value.dtype.itemsize * m) for x, m in zip(operands, moves, strict=True))
        return [[_product(emitter, result.shape), *steps]]
    order = result.value.array.layout.order if result.outer_rank else ()
    axes = [
        [result.shape[axis], *(x.stride(axis - result.outer_rank + x.outer_rank) for x in operands)]
        for axis in order
        if axis < result.outer_rank
    ]
    return axes or [_unit_axis(emitter, operands)]


def _unit_axis(emitter: FunctionEmitter, operands: Sequence[_Operand]) -> list[Vec]:
    return [emitter.function.constant(number) for number in [1] + [0] * len(operands)]


def _core_layout(
    emitter: FunctionEmitter, operands: Sequence[_Operand], core: Core
) -> tuple[list[Vec], list[Vec]]:
    """The size of each core dimension, and each operand's strides along its own."""
    count = 1 + max((~n if n < 0 else n for numbers in core for n in numbers), default=-1)
    sizes, steps = [emitter.function.constant(1)] * count, []
    for operand, numbers in zip(operands, core, strict=True):
        axes = iter(range(operand.outer_rank, len(operand.shape)))
        for number in numbers:
            axis = -1 if number < 0 else next(axes)
            steps.append(operand.stride(axis))
            if number >= 0:
                sizes[number] = operand.shape[axis]
    return sizes, steps
