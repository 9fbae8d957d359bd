"""The types of IR values. An array's sizes are themselves values."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from ..records import frozen

if TYPE_CHECKING:
    from .graph import Value

DType = np.dtype[Any]

BOOL: DType = np.dtype(np.bool_)
INT64: DType = np.dtype(np.int64)
FLOAT64: DType = np.dtype(np.float64)
COMPLEX128: DType = np.dtype(np.complex128)

DTYPES: dict[str, DType] = {"bool": BOOL} | {
    f"{code[0]}{8 * int(code[1:])}": np.dtype(code)
    for code in ("i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f4", "f8", "c8", "c16")
}
DTYPE_NAMES = {dtype: name for name, dtype in DTYPES.items()}
_DTYPE_NUMBERS = {dtype.num for dtype in DTYPES.values()}


def is_native(dtype: DType) -> bool:
    """Whether compiled code handles this dtype. `longlong` equals int64 but is another type."""
    return dtype.num in _DTYPE_NUMBERS and dtype.isnative and dtype.metadata is None


def real_dtype(dtype: DType) -> DType:
    """The dtype of a complex number's parts; any other dtype is its own."""
    return np.dtype(f"f{dtype.itemsize // 2}") if dtype.kind == "c" else dtype


@frozen
class Layout:
    """What is known of an array's strides before it exists."""

    order: tuple[int, ...]  # the axes that move through memory, the slowest first
    dense: bool = True  # no gaps and no reversal, in that order
    unit: bool = True  # the fastest axis steps by one element

    @property
    def is_c_ordered(self) -> bool:
        return list(self.order) == sorted(self.order)


@frozen
class ScalarType:
    dtype: DType
    python: bool = False  # boxed as a bool, int, float or complex, and not as a NumPy scalar


@frozen
class ArrayType:
    dtype: DType
    shape: tuple[Value, ...]
    layout: Layout


@frozen
class ObjectType:
    """A Python object that only host operations look into."""


Type = ScalarType | ArrayType | ObjectType
INDEX = ScalarType(INT64)
OBJECT = ObjectType()
