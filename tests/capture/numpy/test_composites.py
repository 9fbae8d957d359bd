"""Functions that are built from others, or traced from NumPy's own code, where NumPy ran them."""

import numpy as np
import pytest

from tests.support import NATIVE, check_calls, laid_out, report_of

X = np.cos(np.arange(24.0)) * 9
ODD = np.resize([np.nan, np.inf, 0, -np.inf, 1e308, -1e308, -0.0, 2.5], 24)
ZEROS = np.resize([0.0, -0.0, -0.0], 24)
OTHERS = [X.astype("f4"), X.astype("i1"), X.reshape(4, 6).T, laid_out(X, "reversed"), X[:1], X[:0]]
EXACT = """
np.divmod(np.arange(len(x)) - 5, x.size // 4)
np.modf(x)
np.heaviside(x, 0.5)
np.isin(x, [0, 2.5, np.nan, 9]), np.isin(x, x[:3], invert=True)
np.unravel_index(np.abs(x).argmax(), (2, 3, 4))
np.ediff1d(x), np.fix(x)
np.vander(x, 3), np.polyder(x)
np.hamming(len(x)), np.blackman(len(x)), np.bartlett(len(x)), np.hanning(len(x))
np.fft.fftfreq(len(x), 0.1), np.fft.rfftfreq(len(x))
np.triu_indices(len(x), 1), np.tril_indices(3), np.diag_indices(len(x)), np.ix_(x > 0, [1, 2])
np.extract(x > 0, x), np.resize(x, (5, 7)), np.rollaxis(x, 0)
np.linalg.outer(x, x), np.linalg.cross(x[:3], x[3:6])
np.add.reduceat(x * 2, [0, 1]), np.multiply.reduceat(x, [0])
"""
CLOSE = """
np.float_power(np.abs(x), 2), np.float_power(3, x)
np.linalg.vector_norm(x, ord=1), np.linalg.matrix_norm(x.reshape(4, 6))
"""
QUANTILES = """
np.quantile(x, 0.3), np.quantile(x, 1), np.percentile(x, 0), np.percentile(x, 99.9)
np.percentile(x, [25, 50, 100]), np.quantile(x, (0.6,))
np.quantile(x, float(x[1]) / 9)
"""


def functions(text):
    return pytest.mark.parametrize("source", text.strip().splitlines())


def compare(source, **options):
    function = eval(f"lambda x: ({source})")
    report = report_of(function, X, backend="numpy")
    left = [op.text for op in report.host_ops if op.text.partition("(")[0] in source.split("(")]
    assert not report.breaks and not [text for text in left if "reduceat" not in text], report
    check_calls(function, [[X], [-X]], **options)
    check_calls(function, [[X], [ZEROS], [ODD]], native=False, **options)
    check_calls(function, [[x] for x in OTHERS], native=False, backend="numpy", **options)


@functions(EXACT)
def test_every_bit(source):
    compare(source, exact=True)


@functions(CLOSE)
def test_to_rounding(source):
    compare(source, bits=False)


@functions(QUANTILES)
def test_quantiles_have_numpys_bits(source):
    compare(source)


@pytest.mark.parametrize(
    ("dtype", "counts", "backend"),
    [("i8", True, NATIVE), ("i1", False, "numpy"), ("u4", True, "numpy")],
)
def test_unique_integers(dtype, counts, backend):
    def f(k):
        return np.unique(k, return_counts=counts), k + 1

    info, labels = np.iinfo(dtype), np.arange(48).reshape(6, 8).astype(dtype) % 7 * 3
    given = [labels, -labels.T, info.max - labels, info.min + labels, labels[:0], labels[0, :1]]
    given += [np.array([info.min, info.max, 0, 0], dtype), labels[0, 0, ...]]
    assert "scatter" in str(report_of(f, labels, backend=backend).graphs[0])
    check_calls(f, [[k] for k in given], exact=True, native=False, dynamic=True, backend=backend)
