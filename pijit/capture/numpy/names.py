"""Recognises NumPy's own functions."""

from __future__ import annotations

import os
import sys
import types
from typing import Any

import numpy as np

_FOLDER = os.path.dirname(np.__file__) + os.sep
_PUBLIC_MODULES = {"lib._scimath_impl": "lib.scimath"}  # for what NumPy 2.0 reports
_CLASSES = (np.dtype, np.finfo, np.iinfo)
_FUNCTION_TYPES = (type(np.sum), types.BuiltinFunctionType, types.FunctionType)
_RANDOM_TYPES = ("builtin_function_or_method", "cython_function_or_method", "method", "type")

# Methods of a generator, and the functions of `np.random`. The last writes to its argument.
RANDOM = frozenset(
    """beta binomial chisquare choice dirichlet exponential f gamma geometric gumbel hypergeometric
    integers laplace logistic lognormal logseries multinomial multivariate_normal negative_binomial
    normal pareto permutation permuted poisson power rand randint randn random random_sample
    rayleigh standard_cauchy standard_exponential standard_gamma standard_normal standard_t
    triangular uniform vonmises wald weibull zipf seed shuffle""".split()  # noqa: SIM905
)
MAKE_GENERATORS = frozenset({"default_rng", "RandomState"})


def _random_name(function: Any) -> str | None:
    random, name = sys.modules.get("numpy.random"), getattr(function, "__name__", "")
    if not (random and name in RANDOM | MAKE_GENERATORS and vars(random).get(name) is function):
        return None
    is_method = type(getattr(function, "__self__", None)) is random.RandomState
    is_own = is_method or str(function.__module__).startswith("numpy.random")
    return f"np.random.{name}" if is_own else None


def numpy_name(function: Any) -> str | None:
    """How source text calls one of NumPy's own functions, if this is one."""
    cls = type(function)
    if cls is np.ufunc:
        own_name: str = function.__name__
        return f"np.{own_name}" if vars(np).get(own_name) is function else None
    if cls.__name__ in _RANDOM_TYPES and (name := _random_name(function)):
        return name
    if cls not in _FUNCTION_TYPES and not any(function is known for known in _CLASSES):
        return None
    package, dot, module = str(function.__module__).partition(".")
    if package != "numpy" or module.startswith("random"):
        return None
    if cls is types.FunctionType and not function.__code__.co_filename.startswith(_FOLDER):
        return None  # a wrapper that has copied the name
    return f"np{dot}{_PUBLIC_MODULES.get(module, module)}.{function.__name__}"


def is_generator(value: Any) -> bool:
    random = sys.modules.get("numpy.random")
    return bool(random) and type(value) in (np.random.Generator, np.random.RandomState)
