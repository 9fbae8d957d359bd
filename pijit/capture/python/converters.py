"""The helper with which NumPy's Python code keeps subclasses. A plain array gives it no work."""

from __future__ import annotations

import numpy as np

from ..context import Context
from ..models import models
from ..numpy.arguments import require
from ..symbols import Array, Compound, Constant, Symbol
from . import attributes, subscripts

_ARRAY_CONVERTER = np._core._multiarray_umath._array_converter  # type: ignore[attr-defined]


class _Converter(Compound):
    """Its part is the array."""


@models(_ARRAY_CONVERTER)
def _converter(context: Context, array: Symbol, /) -> Symbol:
    require(
        isinstance(array, Array) and array.shape and not context.inputs.on_device, "a converter"
    )
    return _Converter(_ARRAY_CONVERTER, (array,))


@subscripts.get_item.extend
def _converted(context: Context, converter: Symbol, key: Symbol) -> Symbol | None:
    if not isinstance(converter, _Converter):
        return None
    require(context.known(key, "an index") == 0, "a converter")
    return converter.parts[0]


@attributes.find.extend
def _wrap(context: Context, converter: Symbol, name: str, is_optional: bool) -> Symbol | None:
    is_wrap = isinstance(converter, _Converter) and name == "wrap"
    return Constant(np.asanyarray) if is_wrap else None
