"""The functions of `np.linalg` that are each one gufunc, which works in double precision."""

from __future__ import annotations

import numpy as np

from ...backend.ir.types import COMPLEX128, FLOAT64
from ...backend.origins import named_object
from ..breaks import Reason, Unsupported
from ..context import Context
from ..symbols import Constant, Symbol, Tuple
from . import inner_loops
from .operands import as_array, cast, wrap
from .table import models

_SINGLE = {"f": np.float32, "c": np.complex64}


def _apply(
    context: Context, function: str, gufunc: str, *symbols: Symbol, options: str = ""
) -> list[Symbol]:
    arrays = [as_array(symbol, function) for symbol in symbols]
    dtype = COMPLEX128 if any(array.dtype.kind == "c" for array in arrays) else FLOAT64
    name = f"np.linalg._umath_linalg.{gufunc}"
    ufunc = named_object(name)
    results = inner_loops.emit(
        context,
        ufunc,
        name,
        [cast(context, array.value, dtype) for array in arrays],
        ufunc.resolve_dtypes((*[dtype] * ufunc.nin, *[None] * ufunc.nout))[ufunc.nin :],
        through=f"np.linalg.{function}",
        options=options,
    )
    if all(array.dtype.char in "fF" for array in arrays):
        errors = context.errors() and {"errors": "check"}  # NumPy warns from its own file
        results = [cast(context, x, np.dtype(_SINGLE[x.dtype.kind]), errors) for x in results]
    return [*map(wrap, results)]


def _triangle(uplo: Symbol | None) -> tuple[str, str]:
    """The end of a gufunc's name, and the same as an argument."""
    letter = uplo.value if isinstance(uplo, Constant) else None if uplo else "L"
    if type(letter) is not str or letter not in ("L", "U"):
        raise Unsupported(Reason.ARGUMENTS, "UPLO")
    return "lo" if letter == "L" else "up", f", {letter!r}"


@models("np.linalg.inv")
def inv(context: Context, a: Symbol) -> Symbol:
    return _apply(context, "inv", "inv", a)[0]


@models("np.linalg.det")
def det(context: Context, a: Symbol) -> Symbol:
    return _apply(context, "det", "det", a)[0]


@models("np.linalg.slogdet")
def slogdet(context: Context, a: Symbol) -> Symbol:
    results = _apply(context, "slogdet", "slogdet", a)
    return Tuple(named_object("np.linalg._linalg.SlogdetResult"), tuple(results))


@models("np.linalg.solve")
def solve(context: Context, a: Symbol, b: Symbol) -> Symbol:
    gufunc = "solve1" if len(as_array(b, "solve").shape) == 1 else "solve"
    return _apply(context, "solve", gufunc, a, b)[0]


@models("np.linalg.cholesky")
def cholesky(context: Context, a: Symbol, /, *, upper: Symbol | None = None) -> Symbol:
    if upper and context.known(upper, "upper", "b"):
        return _apply(context, "cholesky", "cholesky_up", a, options=", upper=True")[0]
    return _apply(context, "cholesky", "cholesky_lo", a)[0]


@models("np.linalg.eigvalsh")
def eigvalsh(context: Context, a: Symbol, UPLO: Symbol | None = None) -> Symbol:
    side, options = _triangle(UPLO)
    return _apply(context, "eigvalsh", f"eigvalsh_{side}", a, options=options)[0]


@models("np.linalg.eigh")
def eigh(context: Context, a: Symbol, UPLO: Symbol | None = None) -> Symbol:
    side, options = _triangle(UPLO)
    results = _apply(context, "eigh", f"eigh_{side}", a, options=options)
    return Tuple(named_object("np.linalg._linalg.EighResult"), tuple(results))
