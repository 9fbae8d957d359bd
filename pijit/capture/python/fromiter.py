"""`np.fromiter`, as a list that is then converted. Only to float64 does every real number convert
without an error, which would otherwise come late."""

from __future__ import annotations

import numpy as np

from ..context import Context
from ..inlining import Result, polyfill
from ..models import models
from ..numpy.arguments import require
from ..numpy.creation import array_from
from ..numpy.operands import as_dtype
from ..symbols import Cursor, Generator, Scalar, Symbol, type_of
from . import polyfills


@models(np.fromiter)
def _fromiter(context: Context, iter: Symbol, dtype: Symbol) -> Result:
    require(as_dtype(dtype) == np.float64, "fromiter")
    if isinstance(iter, Generator | Cursor):
        convert = context.inputs.own(np.fromiter)
        return polyfill(context, polyfills.gathered, convert, iter, dtype)
    require(type_of(iter) is list, "fromiter")
    require(all(isinstance(item, Scalar) for item in context.items(iter) or ()), "fromiter")
    array = array_from(context, iter, dtype, "C")
    require(len(array.shape) == 1, "fromiter")
    return array
