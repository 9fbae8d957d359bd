"""Recognises the compiled routines of SciPy's that are host operations."""

from __future__ import annotations

import re
import sys
from collections.abc import Sequence
from types import BuiltinFunctionType
from typing import Any, NamedTuple

import numpy as np

from ...backend.ir.types import DType


class Output(NamedTuple):
    """A result of one of LAPACK's routines, in Fortran's order."""

    dtype: DType
    rank: int  # 0: it is one of Python's numbers
    like: str  # the parameter whose shape it has. If there is none, it is a vector.


class Routine(NamedTuple):
    """It writes to no argument but its destination, unless an `out` or an `overwrite_` says so."""

    name: str
    parameters: list[str]
    least: int  # of arguments
    destination: str = ""  # then it gives None
    lists_errors: bool = False  # after its result
    outputs: Sequence[Output] = ()  # otherwise stand-ins show what it gives


_TRANSFORMS = {
    "c2c": "a axes forward norm out workers",
    "r2c": "a axes forward norm out workers",
    "c2r": "a axes size forward norm out workers",
    "dct": "a type axes norm out workers orthogonalize",
    "dst": "a type axes norm out workers orthogonalize",
}
# By module. These are private, so a call must have just these arguments. Those after a `|` are
# optional.
_GIVING = {
    "scipy.linalg._batched_linalg": {
        "_solve": "a b structure lower transposed overwrite_a overwrite_b",
        "_inv": "a structure overwrite_a lower",
        "_cholesky": "a lower overwrite_a clean",
    },
    "scipy.fft._pocketfft.pypocketfft": _TRANSFORMS,
    "scipy.fft._duccfft.pyduccfft": _TRANSFORMS,  # from 1.18
    "scipy.signal._sigtools": {"_linear_filter": "b a x axis | state"},
    "scipy.spatial._distance_pybind": {
        f"cdist_{metric}": "x y | w out"
        for metric in ("chebyshev", "cityblock", "euclidean", "sqeuclidean")
    },
}
_WRITING = {
    "scipy.sparse._sparsetools": {
        "csr_matvec": "rows columns starts indices data x output",
        "csc_matvec": "rows columns starts indices data x output",
        "csr_matvecs": "rows columns vectors starts indices data x output",
        "csc_matvecs": "rows columns vectors starts indices data x output",
        "coo_matvec": "count rows columns data x output",
        "dia_matvec": "rows columns diagonals length offsets data x output",
    },
    "scipy.ndimage._nd_image": {
        "correlate": "input weights output mode fill origins",
        "correlate1d": "input weights axis output mode fill origin",
        "uniform_filter1d": "input size axis output mode fill origin",
        "min_or_max_filter1d": "input size axis output mode fill origin is_minimum",
    },
}
_NORMS = "(?:s|d|sc|dz)nrm2"  # of BLAS
# Without the letter for the dtype. None of these works in place by default.
_LAPACK = """gbsv gbtrf gbtrs gesv getrf getri getrs gtsv gttrf gttrs pbsv pbtrf pbtrs posv potrf
    potri potrs ptsv pttrf pttrs trtri trtrs"""
# As f2py writes them into a routine's documentation.
_SIGNATURE = re.compile(rf"([\w,]+) = ({_NORMS}|[sdcz](?:{'|'.join(_LAPACK.split())}))\((.*)\)\n")
_OUTPUT = re.compile(
    r"^(\w+) : (?:(int|float)|rank-(\d) array\('(\w)'\).*?(?: and (\w+) storage)?)$", re.M
)


def routine_of(function: Any) -> Routine | None:
    cls = type(function)
    if cls is BuiltinFunctionType:
        return _of_c(function.__module__, function.__name__)
    is_fortran = cls.__name__ == "fortran" and cls.__module__ == "builtins"
    routine = _described(str(function.__doc__)) if is_fortran else None
    modules = (sys.modules.get(f"scipy.linalg._f{name}") for name in ("lapack", "blas"))
    is_scipys = routine and any(getattr(each, routine.name, None) is function for each in modules)
    return routine if is_scipys else None


def _described(text: str) -> Routine | None:
    if not (signature := _SIGNATURE.match(text)):
        return None
    results, name, inside = signature.groups()
    outputs = [
        Output(np.dtype(code or number), int(rank or 0), like or result)
        for result, number, rank, code, like in _OUTPUT.findall(text.rpartition("Returns")[2])
    ]
    required, parameters = (re.findall(r"\w+", part) for part in (inside.split("[")[0], inside))
    is_whole = len(outputs) == len(results.split(","))
    return Routine(name, parameters, len(required), outputs=outputs) if is_whole else None


def _of_c(module: str, name: str) -> Routine | None:
    if text := _GIVING.get(module, {}).get(name):
        required, _, optional = (part.split() for part in text.partition("|"))
        return Routine(name, required + optional, len(required), lists_errors="linalg" in module)
    if parameters := _WRITING.get(module, {}).get(name, "").split():
        return Routine(name, parameters, len(parameters), "output")
    return None
