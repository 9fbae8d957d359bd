"""How printed source reaches memory. An address is an integer.

An array is an address and strides. One of Numba's own would also test each index for its sign,
which keeps loops from being vectorised, and takes several times as long to compile.
"""

from __future__ import annotations

import operator
from collections.abc import Iterator
from typing import Any

from numba.core import cgutils, types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from .intrinsics import BYTE, WORD


class Strided(types.Type):
    def __init__(self, dtype: Any, rank: int) -> None:
        self.dtype, self.rank = dtype, rank
        super().__init__(f"strided({dtype}, {rank})")


@register_model(Strided)
class _Model(models.StructModel):
    def __init__(self, manager: Any, type: Strided) -> None:
        strides = [(f"stride{axis}", types.int64) for axis in range(type.rank)]
        super().__init__(manager, type, [("data", types.voidptr), *strides])


def _read(context: Any, builder: Any, type: Any, pointer: Any) -> Any:
    place = builder.bitcast(pointer, context.get_data_type(type).as_pointer())
    return context.unpack_value(builder, type, place, align=1)


def _write(context: Any, builder: Any, type: Any, pointer: Any, value: Any) -> None:
    place = builder.bitcast(pointer, context.get_data_type(type).as_pointer())
    context.pack_value(builder, type, value, place, align=1)


@intrinsic
def strided(context: Any, type: Any, address: Any, *strides: Any) -> Any:
    """The array of this type that starts here, with these strides in bytes."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        array = context.get_value_type(signature.return_type)(None)
        pointer = builder.inttoptr(values[1], BYTE.as_pointer())
        for position, field in enumerate([pointer, *cgutils.unpack_tuple(builder, values[2])]):
            array = builder.insert_value(array, field, position)
        return array

    words = types.StarArgTuple([types.int64] * len(strides))
    return Strided(type.dtype, len(strides))(type, types.int64, words), generate


def _element(builder: Any, type: Strided, array: Any, index: Any) -> Any:
    indices = [index] if type.rank == 1 else cgutils.unpack_tuple(builder, index, type.rank)
    pointer = builder.extract_value(array, 0)
    for field, index in enumerate(indices, 1):
        pointer = builder.gep(pointer, [builder.mul(index, builder.extract_value(array, field))])
    return pointer


def _index_type(array: Strided) -> Any:
    return types.int64 if array.rank == 1 else types.Tuple([types.int64] * array.rank)


@lower_builtin(operator.getitem, Strided, types.Any)
def _get(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    array = signature.args[0]
    return _read(context, builder, array.dtype, _element(builder, array, *values))


@lower_builtin(operator.setitem, Strided, types.Any, types.Any)
def _set(context: Any, builder: Any, signature: Any, values: Any) -> None:
    array = signature.args[0]
    _write(context, builder, array.dtype, _element(builder, array, *values[:2]), values[2])


@type_callable(operator.getitem)
def _type_get(context: Any) -> Any:
    def typer(array: Any, index: Any) -> Any:
        return array.dtype(array, _index_type(array)) if isinstance(array, Strided) else None

    return typer


@type_callable(operator.setitem)
def _type_set(context: Any) -> Any:
    def typer(array: Any, index: Any, value: Any) -> Any:
        is_strided = isinstance(array, Strided)
        return types.none(array, _index_type(array), array.dtype) if is_strided else None

    return typer


@intrinsic
def load(context: Any, type: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pointer = builder.inttoptr(values[1], BYTE.as_pointer())
        return _read(context, builder, signature.return_type, pointer)

    return type.dtype(type, types.int64), generate


def _numbers(builder: Any, type: Any, value: Any) -> Iterator[tuple[Any, Any]]:
    if isinstance(type, types.BaseTuple):
        for position, part in enumerate(type):
            yield from _numbers(builder, part, builder.extract_value(value, position))
    else:
        yield types.unliteral(type), value


def _write_words(context: Any, builder: Any, address: Any, type: Any, value: Any) -> None:
    pointer = builder.inttoptr(address, BYTE.as_pointer())
    for number_type, number in _numbers(builder, type, value):
        _write(context, builder, number_type, pointer, number)
        pointer = builder.gep(pointer, [WORD(16 if number_type == types.complex128 else 8)])


@intrinsic
def store(context: Any, address: Any, value: Any) -> Any:
    """Write a number, or those of nested tuples, each at the start of a word."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        _write_words(context, builder, values[0], signature.args[1], values[1])
        return context.get_dummy_value()

    return types.none(types.int64, value), generate


@intrinsic
def leave(context: Any, outcome: Any, words: Any, *handed_back: Any) -> Any:
    """Store what an exit hands back, and give its outcome."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        _write_words(context, builder, values[1], signature.args[2], values[2])
        return values[0]

    return types.int64(types.int64, types.int64, types.StarArgTuple(handed_back)), generate


@intrinsic(prefer_literal=True)
def reserve(context: Any, size: Any) -> Any:
    """The address of so many bytes on the stack."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        words = cgutils.alloca_once(builder, WORD, -(-size.literal_value // 8))
        return builder.ptrtoint(words, WORD)

    return types.int64(size), generate
