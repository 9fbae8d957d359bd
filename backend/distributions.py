"""The distributions of real parameters that compiled code draws from, one entry each.

A routine takes the generator's `bitgen_t`, then the parameters. Those named `random_*` are NumPy's
own. RandomState shares a few with Generator, and has older algorithms for the rest.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from .ir.types import FLOAT64, INT64, DType
from .ops.vec import Vec


class Distribution(NamedTuple):
    routine: str
    legacy_routine: str = ""
    parameters: tuple[tuple[str, float | None], ...] = ()  # each with its default
    accepts: Callable[..., Vec] | None = None  # if not, NumPy is asked, and usually raises
    arguments: Callable[..., Sequence[Vec]] = lambda *parameters: parameters
    dtype: DType = FLOAT64
    has_float32: bool = False  # as `routine` with the suffix `_f`


def _non_negative(x: Vec) -> Vec:
    """NumPy rejects -0.0 too."""
    return x.view(INT64) >= 0


def _positive(x: Vec) -> Vec:
    return x > 0


def _located(
    routine: str, legacy_routine: str = "", names: tuple[str, str] = ("loc", "scale")
) -> Distribution:
    parameters = (names[0], 0.0), (names[1], 1.0)
    return Distribution(routine, legacy_routine, parameters, lambda _, x: _non_negative(x))


DISTRIBUTIONS = {
    "random": Distribution("random_standard_uniform", "random_standard_uniform", has_float32=True),
    "uniform": Distribution(
        "random_uniform",
        "random_uniform",
        (("low", 0.0), ("high", 1.0)),
        lambda low, high: (high - low).is_finite() & _non_negative(high - low),
        lambda low, high: (low, high - low),
    ),
    "standard_normal": Distribution(
        "random_standard_normal", "pijit_legacy_gauss", has_float32=True
    ),
    "normal": _located("random_normal", "pijit_legacy_normal"),
    "lognormal": _located("random_lognormal", "pijit_legacy_lognormal", ("mean", "sigma")),
    "standard_exponential": Distribution(
        "random_standard_exponential", "pijit_legacy_standard_exponential", has_float32=True
    ),
    "exponential": Distribution(
        "random_exponential", "pijit_legacy_exponential", (("scale", 1.0),), _non_negative
    ),
    "poisson": Distribution(
        "random_poisson",
        "random_poisson",
        (("lam", 1.0),),
        lambda lam: (lam >= 0) & (lam < 2.0**62),
        dtype=INT64,
    ),
    "laplace": _located("random_laplace"),
    "logistic": _located("random_logistic"),
    "gumbel": _located("random_gumbel"),
    "gamma": Distribution(
        "random_gamma",
        parameters=(("shape", None), ("scale", 1.0)),
        accepts=lambda shape, scale: _non_negative(shape) & _non_negative(scale),
    ),
    "beta": Distribution(
        "random_beta", parameters=(("a", None), ("b", None)), accepts=lambda a, b: (a > 0) & (b > 0)
    ),
    "chisquare": Distribution("random_chisquare", parameters=(("df", None),), accepts=_positive),
    "standard_t": Distribution("random_standard_t", parameters=(("df", None),), accepts=_positive),
    "standard_cauchy": Distribution("random_standard_cauchy"),
    "geometric": Distribution(
        "random_geometric",
        parameters=(("p", None),),
        accepts=lambda p: (p > 0) & (p <= 1),
        dtype=INT64,
    ),
}


# What fills a whole array in place of a routine, and the arguments that it needs besides that
# routine's own. Adding -0.0 changes no number.
FILLS: dict[str, tuple[str, tuple[float, ...]]] = {
    "random_standard_uniform": ("pijit_fill_uniform", (0.0, 1.0)),
    "random_uniform": ("pijit_fill_uniform", ()),
    "random_standard_normal": ("pijit_fill_normal", (-0.0, 1.0)),
    "random_normal": ("pijit_fill_normal", ()),
    "pijit_legacy_gauss": ("pijit_fill_legacy_normal", (-0.0, 1.0)),
    "pijit_legacy_normal": ("pijit_fill_legacy_normal", ()),
}


def routine_of(name: str, is_legacy: bool, dtype: DType) -> str:
    """The routine for a `host` operation's `distribution`, or nothing if there is none."""
    if name == "integers":
        return f"random_bounded_uint{8 * dtype.itemsize}_fill"
    if name == "binomial":
        return "" if is_legacy else "random_binomial"
    if name == "choice":
        return "pijit_weighted_index"
    if name == "shuffle":
        return "random_interval"
    entry = DISTRIBUTIONS[name]
    if is_legacy:
        return entry.legacy_routine
    return entry.routine + "_f" * (dtype != entry.dtype)
