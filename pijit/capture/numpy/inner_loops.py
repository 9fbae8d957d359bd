"""Ufuncs that are not in the op table. Compiled code calls their inner loops by pointer."""

from __future__ import annotations

import contextlib
import functools
import itertools
import re
from collections.abc import Sequence

import numpy as np

from ...backend.exits import Cause
from ...backend.ir import graph
from ...backend.ir.builder import AlwaysFails
from ...backend.ir.graph import Value
from ...backend.ir.layouts import dense_type, is_broadcast, moving_axes, result_order
from ...backend.ir.types import DType, ScalarType, Type, is_native
from ...backend.records import replace
from ...backend.runtime import _runtime
from ..breaks import Reason, Unsupported
from ..context import Context, refuse
from ..symbols import Array, Constant, Symbol, Tuple
from . import host
from .arguments import require
from .names import numpy_name
from .operands import (
    as_operand,
    attempt,
    broadcast,
    cast,
    loop_dtypes,
    loop_operand,
    require_equal,
    result_type,
    wrap,
)
from .proofs import products as proofs
from .proofs.loops import treats_elements_alike
from .steps import are_apart, goes_forwards

Core = tuple[tuple[int, ...], ...]  # see the `core` attribute of `host`


def call(context: Context, callee: Constant, inputs: Sequence[Symbol]) -> Symbol:
    """Apply any ufunc. What its inner loop alone cannot do is left to NumPy."""
    mark = context.builder.mark()
    with contextlib.suppress(Unsupported, AlwaysFails):
        return _call_natively(context, callee, inputs)
    context.builder.rewind(mark)
    return host.call(context, callee, inputs, {})


def _call_natively(context: Context, callee: Constant, inputs: Sequence[Symbol]) -> Symbol:
    ufunc: np.ufunc = callee.value
    name = numpy_name(ufunc)
    # Another library's gufunc may have rules for its core sizes that only it can check.
    is_reachable = name or (callee.source and not ufunc.signature)
    if not name and Cause.SILENT in context.refuted:  # its loop may warn by itself
        raise Unsupported(Reason.ARGUMENTS, ufunc.__name__)
    if not (is_reachable and ufunc.nout and len(inputs) == ufunc.nin):
        raise Unsupported(Reason.ARGUMENTS, ufunc.__name__)
    operands = [as_operand(context, symbol, ufunc.__name__) for symbol in inputs]
    dtypes = loop_dtypes(ufunc, operands)
    if not all(map(is_native, dtypes)):
        raise refuse(ufunc.__name__, *operands)
    values = [loop_operand(context, *pair) for pair in zip(operands, dtypes, strict=False)]
    if ufunc.signature:
        for value, operand, names in zip(
            values, operands, _dimensions(ufunc.signature), strict=False
        ):
            if value.is_array and value is not operand.value:
                value.type = _as_converted(value, len(names))
    leading = [] if name else [context.inputs.as_object(callee)]
    results = emit(context, ufunc, name or "_0", leading + values, dtypes[ufunc.nin :])
    return Tuple.of(*map(wrap, results)) if results[1:] else wrap(results[0])


def _as_converted(array: Value, core_rank: int) -> Type:
    """NumPy's converted copy has its core axes innermost and in C order, which BLAS can tell."""
    rank = max(len(array.shape) - core_rank, 0)
    stack = [axis for axis in array.array.layout.order if axis < rank]
    return dense_type(array.dtype, array.shape, [*stack, *range(rank, len(array.shape))])


def dot(context: Context, a: Array, b: Array) -> Symbol:
    """`np.dot` of vectors and matrices. It copies what BLAS cannot read, where `matmul` may not."""
    natively = attempt(context, lambda: wrap(dot_by_matmul(context, a, b, "np.dot(_0, _1)")))
    return natively or host.call(context, "np.dot", [a, b], {})


def dot_by_matmul(context: Context, a: Array, b: Array, call: str) -> Value:
    """`call` is Python source for the same result, with the warnings that are wanted."""
    require(all(len(x.shape) in (1, 2) for x in (a, b)), "dot")
    *_, dtype = loop_dtypes(np.matmul, [a, b])
    builder, values = context.builder, [cast(context, x.value, dtype) for x in (a, b)]
    is_exact = context.exact and dtype.kind in "fc"
    if is_exact:
        require(proofs.dot_is_matmul(dtype), "dot")
        require(not any(is_broadcast(x.value) for x in (a, b)), "dot")
        given, values = values, [_as_dot_takes(context, value) for value in values]
        # A copy would hide from `matmul` that one factor is the other's transpose.
        is_unmirrored = all(x.array.layout.is_c_ordered for x in given) or are_apart(*given)
        require(is_unmirrored or values == given, "dot")
    else:
        require(all(x.value.array.layout.unit for x in (a, b)), "dot")
    core, types = _gufunc_types(context, np.matmul.signature, values, [dtype])
    # To `dot` a lone element is a scalar, whose product does not start from zero.
    is_sum = builder.test("not_equal", a.shape[-1], 1)
    is_real_number = dtype.kind == "f" and isinstance(types[0], ScalarType)
    if is_exact and not is_real_number:
        builder.check(is_sum)
    (result,) = run(context, np.matmul, "np.matmul", call, values, types, core)
    if is_exact and is_real_number and not is_sum.known:
        builder.check(
            builder.any(is_sum, builder.test("not_equal", result, graph.Constant(0, dtype)))
        )
    return result


def _as_dot_takes(context: Context, array: Value) -> Value:
    """The operand for which `matmul` calls BLAS as `dot` would."""
    layout, moving = array.array.layout, moving_axes(array.shape)
    if layout.dense or (layout.unit and len(moving) == 1):
        return array
    if len(array.shape) == 1:
        require(goes_forwards(context, array) and proofs.dot_takes_steps(array.dtype), "dot")
        return array
    require(layout.unit and layout.is_c_ordered and proofs.dot_copies_matrices(array.dtype), "dot")
    require(goes_forwards(context, array, is_alone=False), "dot")
    return context.builder.emit("copy", [array], dense_type(array.dtype, array.shape))


def emit(
    context: Context,
    ufunc: np.ufunc,
    name: str,
    operands: list[Value],
    dtypes: Sequence[DType],
    through: str = "",
    options: str = "",
) -> list[Value]:
    """Run the loop for these operands, which gives results of these dtypes. The ufunc has a name,
    or is the first operand. `through` names a function that wraps it, and reports its errors."""
    inputs = operands[-ufunc.nin :]
    if ufunc.signature:
        core, types = _gufunc_types(context, ufunc.signature, inputs, dtypes)
    else:
        core, types = (), [result_type(context, dtype, inputs) for dtype in dtypes]
    holes = ", ".join(f"_{i}" for i in range(len(operands) - ufunc.nin, len(operands)))
    call = f"{through or name}({holes}{options})"
    return run(context, ufunc, name, call, operands, types, core)


def run(
    context: Context,
    ufunc: np.ufunc,
    name: str,
    call: str,
    operands: list[Value],
    types: Sequence[Type],
    core: Core,
) -> list[Value]:
    """As `emit`, for results of these types. `call` is Python source that does the same."""
    results = [Value(type) for type in types]
    sides = operands[-ufunc.nin :], results
    codes = "->".join("".join(value.dtype.char for value in side) for side in sides)
    if codes not in ufunc.types or not _runtime.inner_loop(ufunc, ufunc.types.index(codes))[0]:
        raise Unsupported(Reason.ARGUMENTS, ufunc.__name__)
    host.emit(
        context,
        call,
        operands,
        results,
        native="loop",
        ufunc=name,
        loop=ufunc.types.index(codes),
        core=core,
        quiet=not context.errors() and call.startswith(f"{name}("),
        numpys_own=context.exact and ufunc is np.matmul,
        whole=context.exact and not core and not _is_divisible(ufunc, name, operands),
        pays=ufunc is np.matmul and bool(context.inputs.on_device),
    )
    return results


def _is_divisible(ufunc: np.ufunc, name: str, operands: Sequence[Value]) -> bool:
    """Whether threads may cut an elementwise loop anywhere, and change no bit."""
    dtype = operands[-1].dtype
    is_plain = name != "_0" and dtype.kind in "fc" and all(x.dtype == dtype for x in operands)
    return is_plain and treats_elements_alike(ufunc, dtype)


@functools.cache
def _dimensions(signature: str) -> list[list[str]]:
    """The names of each operand's core dimensions. An optional one ends in a question mark."""
    return [re.findall(r"\w+\??", names) for names in re.findall(r"\((.*?)\)", signature)]


def _gufunc_types(
    context: Context, signature: str, inputs: Sequence[Value], dtypes: Sequence[DType]
) -> tuple[Core, list[Type]]:
    dimensions = _dimensions(signature)
    lacking = {
        name
        for value, names in zip(inputs, dimensions, strict=False)
        for name in names
        if name.endswith("?") and len(value.shape) < len(names)
    }
    present = [[name for name in names if name not in lacking] for names in dimensions]
    sizes: dict[str, Value] = {}
    stacks = []
    for value, names in zip(inputs, present, strict=False):
        rank = len(value.shape) - len(names)
        if rank < 0:
            raise Unsupported(Reason.RAISES, "an operand has too few axes")
        for name, size in zip(names, value.shape[rank:], strict=True):
            sizes[name] = require_equal(context, sizes.get(name, size), size)
        stacks += [_stack_of(value, rank)] if rank else []
    shape = broadcast(context, stacks) if stacks else ()
    order = result_order(shape, stacks)
    types: list[Type] = []
    for dtype, names in zip(dtypes, present[len(inputs) :], strict=True):
        whole = (*shape, *(sizes[name] for name in names))
        axes = (*order, *range(len(shape), len(whole)))
        types.append(dense_type(dtype, whole, axes) if whole else ScalarType(dtype))
    numbers = list(dict.fromkeys(itertools.chain(*dimensions))).index
    core = tuple(
        tuple(~numbers(name) if name in lacking else numbers(name) for name in names)
        for names in dimensions
    )
    return core, types


def _stack_of(array: Value, rank: int) -> Value:
    """Stands for the leading axes, which broadcast."""
    layout = array.array.layout
    layout = replace(layout, order=tuple(axis for axis in layout.order if axis < rank))
    return Value(replace(array.array, shape=array.shape[:rank], layout=layout))
