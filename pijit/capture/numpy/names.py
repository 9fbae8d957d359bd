"""Recognises NumPy's own functions, and lists those that may run as host operations."""

from __future__ import annotations

import os
import sys
import types
from typing import Any

import numpy as np

_FOLDER = os.path.dirname(np.__file__) + os.sep
_MODULES = ("numpy", "numpy.linalg", "numpy.fft")
_FUNCTION_TYPES = (type(np.sum), types.BuiltinFunctionType, types.FunctionType)


def _names(prefix: str, text: str) -> set[str]:
    return {f"{prefix}{name}" for name in text.split()}


# The size of the result depends on the values, and not only on the shapes.
SIZED_BY_DATA = _names(
    "np.",
    "argwhere bincount compress delete extract flatnonzero intersect1d nonzero repeat setdiff1d "
    "trim_zeros union1d unique where linalg.lstsq",
) | _names(".", "compress nonzero repeat")

# They have no effect but their result. An `out` is refused when they are tried on read-only arrays.
PURE = SIZED_BY_DATA | _names(
    "np.",
    """all allclose amax amin angle any append arange argmax argmin argpartition argsort around
    array array_equal asarray ascontiguousarray asfortranarray atleast_1d atleast_2d average
    broadcast_to choose clip column_stack concatenate convolve copy corrcoef correlate
    count_nonzero cov cross cumprod cumsum diag diagonal diff digitize dot dstack ediff1d einsum
    empty empty_like expand_dims eye flip fliplr flipud full full_like geomspace gradient histogram
    hstack identity imag inner insert interp isclose isin kron lexsort linspace logspace max mean
    median meshgrid min moveaxis nan_to_num nanargmax nanargmin nanmax nanmean nanmedian nanmin
    nanstd nansum nanvar ones ones_like outer pad partition percentile polyval prod ptp quantile
    ravel real reshape roll rot90 round searchsorted select sinc sort squeeze stack std sum swapaxes
    take take_along_axis tensordot tile trace transpose trapezoid tri tril triu unwrap vander var
    vdot vstack zeros zeros_like""",
)
PURE |= _names(
    "np.linalg.",
    "cholesky det eig eigh eigvals eigvalsh inv matrix_power norm pinv qr slogdet solve svd",
)
PURE |= _names(
    "np.fft.",
    "fft fft2 fftfreq fftn fftshift ifft ifft2 ifftn ifftshift irfft irfft2 rfft rfft2 rfftfreq",
)
PURE |= _names(
    ".",
    """all any argmax argmin argsort astype clip conj conjugate copy cumprod cumsum diagonal dot
    flatten item max mean min prod ravel reshape round searchsorted squeeze std sum swapaxes take
    trace transpose var""",
)

# They write to an argument, and give None.
WRITING = _names("np.", "copyto fill_diagonal place put put_along_axis putmask") | _names(
    ".", "fill partition put sort"
)

# Methods of a generator, and the functions of `np.random`. The last writes to its argument.
RANDOM = _names(
    "",
    """beta binomial chisquare choice exponential gamma geometric integers laplace lognormal normal
    permutation poisson rand randint randn random random_sample standard_exponential standard_normal
    uniform shuffle""",
)


def numpy_name(function: Any) -> str | None:
    """How source text calls one of NumPy's own functions, if this is one."""
    cls = type(function)
    if cls is np.ufunc:
        own_name: str = function.__name__
        return f"np.{own_name}" if vars(np).get(own_name) is function else None
    if cls.__name__ in ("builtin_function_or_method", "cython_function_or_method", "method"):
        random, name = sys.modules.get("numpy.random"), getattr(function, "__name__", "")
        if random and name in RANDOM and vars(random).get(name) is function:
            return (
                f"np.random.{name}"
                if type(getattr(function, "__self__", None)) is random.RandomState
                else None
            )
    if cls not in _FUNCTION_TYPES or function.__module__ not in _MODULES:
        return None
    if cls is types.FunctionType and not function.__code__.co_filename.startswith(_FOLDER):
        return None  # a wrapper that has copied the name
    return f"np{function.__module__[5:]}.{function.__name__}"


def is_generator(value: Any) -> bool:
    random = sys.modules.get("numpy.random")
    return bool(random) and type(value) in (np.random.Generator, np.random.RandomState)
