"""Array programs written one to a line, and the operands that they all take."""

import numpy as np
import pytest

from tests.support import laid_out


def whole_numbers(*shape, dtype=float, seed=0):
    """Their sums and products are exact, so they have NumPy's bits in any order."""
    return np.random.default_rng([seed, *shape]).integers(-9, 10, shape).astype(dtype)


def operands(rows=7, columns=9, layout="C"):
    """Two float64 matrices, a row, a float32 and an int8 matrix, an int and a float."""
    a, b, f, i = (
        laid_out(whole_numbers(rows, columns, dtype=dtype, seed=seed), layout)
        for seed, dtype in enumerate("ddfb")
    )
    return a, b, whole_numbers(columns), f, i, 2, 1.5


def program(text):
    """A function of `operands()`. It returns the last of the statements, which `;` separates."""
    *statements, result = (line.strip() for line in text.split(";"))
    source = "\n    ".join(["def program(a, b, v, f, i, k, s):", *statements, f"return {result}"])
    names = {"np": np}
    exec(compile(source, "<program>", "exec"), names)
    return names["program"]


def programs(text):
    """A test for each line. A line that is indented further continues the one before."""
    lines = text.replace("\n" + " " * 8, " ").strip().splitlines()
    return pytest.mark.parametrize("text", [line.strip() for line in lines])
