"""Inputs and observers that the cases share."""

import warnings

import numpy as np

N = 100_003


def grid(shape=N, dtype=np.float64, seed=0):
    """Multiples of 1/64 in [0.5, 2), whose float64 sums are exact in any order."""
    return (np.random.default_rng(seed).integers(32, 128, shape) / 64).astype(dtype)


def noise(shape=N, dtype=np.float64, seed=0):
    """Values in [0.5, 2) that use every bit of the mantissa."""
    return np.random.default_rng(seed).uniform(0.5, 2, shape).astype(dtype)


def ints(low, high, shape=N, dtype=np.int64, seed=0):
    """Integers in [low, high)."""
    return np.random.default_rng(seed).integers(low, high, shape, dtype=dtype)


def poke(array, index, value):
    """A copy of the array with some elements replaced."""
    array = array.copy()
    array[index] = value
    return array


def attempt(function, *args, **kwargs):
    """The result of the call, or the exception that it raised."""
    try:
        return function(*args, **kwargs)
    except Exception as error:
        return error


def warned(function, *args):
    """The outcome of the call and the distinct warnings that it gave."""
    with warnings.catch_warnings(record=True) as log:
        warnings.simplefilter("always")
        outcome = attempt(function, *args)
    return outcome, sorted({(w.category.__name__, str(w.message)) for w in log})


def exact(case):
    """Demand bit-for-bit equal floats from this case."""
    case.exact = True
    return case


def native(case):
    """The case must reach machine code: falling back to Python would pass any comparison."""
    case.reason_for_no_machine_code = None
    return case


def interpreted(reason):
    """The case need not reach machine code, for this reason."""

    def mark(case):
        case.reason_for_no_machine_code = reason
        return case

    return mark
