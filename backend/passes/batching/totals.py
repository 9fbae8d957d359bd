"""Batches a total to which each iteration adds. Its terms are still added one after another."""

from __future__ import annotations

from ...analysis.sum_order import SEQUENTIAL
from ...exits import Cause
from ...ir.aliases import base_of
from ...ir.builder import Builder
from ...ir.graph import ZERO, Constant, Value
from ...ir.layouts import dense_type
from ...ir.slabs import slab
from ...ir.types import BOOL, INT64, ScalarType
from .iteration import Accumulator
from .rules import Batch, require


def write_total(
    batch: Batch, accumulator: Accumulator, initial: Value | None, is_inner: bool
) -> Value:
    """An inner loop's terms become a sum, which starts from zero, and the outer loop gives it an
    axis for vectors. The outermost loop's become a scan."""
    builder, step, write = batch.builder, accumulator.step, accumulator.write
    errors = {"errors": "check"} if "errors" in step.attrs else {}
    type, builder.origin = batch.type(step.result), next(iter(step.origins), None)
    terms = batch.whole(accumulator.term, like=step.result)
    terms = builder.emit("negative", [terms], type) if step.name == "subtract" else terms
    if write:
        array, _, *indices = (batch.first.get(arg, arg) for arg in write.args)
        is_element = write.name == "store"
        initial = builder.emit("load", [array, *indices], step.result.type) if is_element else array
    assert initial
    axis = len(step.result.shape)
    if not is_inner:
        place = builder.emit("iota", [], batch.type(step.result, INT64), axis=axis)
        is_first = builder.emit("equal", [place, ZERO], batch.type(step.result, BOOL))
        started = builder.emit("add", [batch.operand(initial), terms], type, **errors)
        terms = builder.emit("where", [is_first, started, terms], type)
        scan = builder.emit("cumsum", [terms], type, axes=(axis,), **errors)
        last = builder.subtract(batch.size, 1)
        return (
            slab(builder, scan, {axis: last})
            if axis
            else builder.emit("load", [scan, last], initial.type)
        )
    _require_zero(builder, initial, base_of(write.args[0]) if write else None)
    order = [other for other in type.layout.order if other != axis]
    result = dense_type(type.dtype, type.shape[:-1], order) if initial.is_array else initial.type
    return builder.emit("sum", [terms], result, axes=(axis,), order=SEQUENTIAL, **errors)


def _require_zero(builder: Builder, total: Value, storage: Value | None) -> None:
    """An array that was made for the total probably holds zeros, which is then checked."""
    zero = Constant(0, total.dtype)
    if total == zero:
        return
    made = storage and storage.made_by("empty", "copy")
    require(made and made.args in ([], [zero]), "a total does not start from zero")
    type = dense_type(BOOL, total.shape) if total.is_array else ScalarType(BOOL)
    tests = builder.emit("not_equal", [total, zero], type), builder.emit("signbit", [total], type)
    is_other = builder.emit("logical_or", tests, type)
    if total.is_array:
        is_zero = builder.emit("logical_not", [is_other], type)
        builder.emit("provided", [is_zero, is_zero], type, speculation=Cause.BATCHED.name)
    else:
        builder.check(builder.test("logical_not", is_other), speculation=Cause.BATCHED.name)
