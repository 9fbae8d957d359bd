"""Random loops over rows, of the kinds that become array operations, and some that must not."""

import random
import re

import numpy as np

K, M = 9, 5  # the lengths of a vector, and of a matrix's first axis

# By rank. S, V and M stand for further expressions.
LEAVES = {
    "S": ["x[i]", "x[i + 2]", "a[i, 1]", "x[k[i]]", "x[i % 3]", "x[2 * i]", "(i * 1.0)", "w[0]"],
    "V": ["a[i]", "a[i + 1]", "a[n - i]", "a[k[i]]", "x[i : i + 9]", "a[i, ::-1]", "w", "c[:, i]"],
    "M": ["t[i]", "a[i : i + 5]", "b[:5]", "t[n - 1 - i, ::-1]"],
}
# These round nothing while their operands are small whole numbers.
WHOLE = {
    "S": [
        "V.sum()", "(V @ V)", "(S * S)", "(S - S)", "V[3]", "M.sum()", "M[1, 2]", "(V + 0.5).max()",
        "V.argmin()", "(V > 0).sum()", "V[k[i] % 9]", "abs(S)", "M.ravel()[7]",
    ],
    "V": [
        "(V + V)", "(V * S)", "(V - S)", "M.sum(axis=0)", "(V @ b)", "(b @ V)", "np.cumsum(V)",
        "np.where(V > S, V, 1.0)", "V[::-1]", "M[2]", "V[order]", "(V * np.arange(9))",
    ],
    "M": ["(M * V)", "(M - M)", "(M + S)", "np.outer(V[:5], V)", "(M - M.sum(axis=1)[:, None])"],
}  # fmt: skip
ROUNDING = {
    "S": ["V.mean()", "V.std()", "(S / S)", "np.sqrt(abs(S))", "(V * 1j + V).sum().real"],
    "V": ["(V / S)", "np.exp(-abs(V))", "np.sqrt(abs(V))", "(V * 1j + V).imag", "M.mean(axis=0)"],
    "M": ["np.tanh(M)", "(M / V)"],
}
# What comes before the loop, its body, and what is returned.
LOOPS = [
    ("out = np.empty((n, 9))", "out[i] = V", "out"),
    ("out = np.zeros((9, n))", "out[:, i] = V", "out"),
    ("out = np.zeros((n, 9))", "out[n - 1 - i] += V\nout[n - 1 - i] *= S", "out"),
    ("out = np.zeros(n * 9)", "out[9 * i : 9 * i + 9] = V", "out"),
    ("out = np.zeros((n, 2))", "out[i, 0] = S\nout[i, 1] = out[i, 0] + S", "out"),
    ("", "y[i] = y[i] * 2 + V", "None"),
    ("", "y[i, 0], z[i] = z[i] + V.sum(), y[i, 0]", "i"),
    ("", "y[i] = y[i, ::-1] * y[i, 0] + V", "None"),
    ("", "row = y[i]\nrow -= V\nrow[row < 0] = 0", "None"),
    ("", "v = V * 1.0\nv[0] = S\nv += V\nlast = v.sum()\nz[i] = last", "last"),
    ("rows = []", "rows.append(V)", "np.array(rows)"),
    ("rows = []", "rows.append(M)", "np.stack(rows, axis=1)"),
    ("rows, sums = [], []", "rows.append(V)\nsums.append(S)",
     "np.concatenate(rows), np.array(sums)"),
    ("rows = []", "rows.append([S * x[j] for j in range(40)])", "np.array(rows)"),
    ("rows = []", "v = a[i]\nrows.append(np.array([v.sum() * x[j] for j in range(20)]).max())",
     "np.array(rows), v"),
    ("", "y[0] += V * V.sum()", "None"),
    ("", "s = 0.0\nfor j in range(5):\n    for m in range(5):\n"
     "        s += a[i + j, m] * b[j, m]\nz[i] = s + S", "None"),
    ("total = np.float64(1)", "total += V.sum()", "total"),
    ("", "s = 0.0\nfor j in range(20):\n    s += x[i + j] * S\nz[i] = s", "s"),
    ("", "s = 1.0\nfor j in range(3):\n    s = s * a[i, j] - S\nz[i] = s", "None"),
    ("out = np.zeros((n, 9))", "for j in range(20):\n    out[i] -= a[j] * S", "out"),
    ("out = np.empty((n, 20))", "for j in range(20):\n    out[i, j] = (a[j] * V).sum()", "out, j"),
]  # fmt: skip
DEPENDENT = [
    ("", "y[i + 1] = y[i] - V.sum()", "None"),
    ("", "y[i] = y[n - i] + V.sum()", "None"),
    ("", "z[k[i]] += V.sum()", "None"),
    ("", "z[i : i + 9] += V.sum()", "None"),
    ("", "y[i] = V.sum()\nz[i] = y[i + 1, 0]", "None"),
    ("", "y[i] = V\ny[i, 0] = y[i, 1:].sum()", "None"),
    ("", "y[0] = V.sum()\nz[i] = y[0, 1]", "None"),
    ("s = np.float64(0)", "s += V.sum()\nz[i] = s", "s"),
    ("s = np.float64(0)", "z[i] = s\ns = V.sum()", "s"),
    ("rows = []", "w += V.sum() > 0\nrows.append(w)", "np.array(rows)"),
]


def source(seed, loop, rounds):
    """Of `f`. Unless it `rounds`, the order of its sums changes no bit."""
    rng = random.Random(seed)

    def expand(text, depth):
        def choose(match):
            forms = WHOLE[match[0]] + ROUNDING[match[0]] * rounds
            is_leaf = depth <= 0 or rng.random() < 0.2
            return expand(rng.choice(LEAVES[match[0]] if is_leaf else forms), depth - 1)

        return re.sub(r"\b[SVM]\b", choose, text)

    before, body, result = loop
    lines = [before, "for i in range(n):", *(f"    {x}" for x in expand(body, 2).splitlines())]
    head = "def f(n, a, b, c, t, x, w, k, order, y, z):"
    return "\n    ".join([head, *lines, f"return {result}"]) + "\n"


def function(text):
    scope = {"np": np}
    exec(compile(text, "<row loop>", "exec"), scope)
    return scope["f"]


def arguments(seed, n, rounds, spoiled=None):
    """`spoiled` is a number to put into some late rows, or "index" for one out of range."""
    rng = np.random.default_rng(seed)

    def numbers(*shape):
        return rng.standard_normal(shape) if rounds else rng.integers(1, 6, shape) * 1.0

    rows = n + 30
    a, x, k = numbers(rows, K), numbers(2 * rows), rng.integers(0, n, n)
    if spoiled == "index":
        k[-3] = 10 * rows
    elif spoiled is not None:
        a[n - 4], x[n - 3] = spoiled, spoiled
    others = numbers(K, K), numbers(K, rows), numbers(rows, M, K)
    return n, a, *others, x, numbers(K), k, rng.permutation(K), numbers(rows, K), numbers(rows)
