"""Ufuncs and gufuncs outside the op table, which machine code calls by their inner loops."""

import threading

import numpy as np
import pytest

from pijit import pijit, stats
from pijit.backend.ops import UFUNCS
from tests.support import BACKENDS, LAYOUTS, check, check_calls, check_compiled, laid_out, report_of

RANDOM = np.random.default_rng(0)
DECOMPOSED = (np.float_power, np.heaviside, np.modf)
OTHERS = sorted(
    {x for x in vars(np).values() if type(x) is np.ufunc and x not in UFUNCS and not x.signature},
    key=str,
)


def looped(function):
    """Only a loop is worth compiling for a call alone."""

    def run(*arguments):
        for _ in range(2):
            function(*arguments)
        return function(*arguments)

    return run


def check_natively(function, *arguments, **options):
    report = check_compiled(looped(function), *arguments, **options)
    if not options:
        nodes = [node for graph in report.graphs for node in graph.walk()]
        assert any(node.attrs.get("native") == "loop" for node in nodes), report


def definite(*shape, dtype=float):
    values = RANDOM.normal(size=(*shape, shape[-1])) * 3
    values = values + 1j * values[..., ::-1] if np.dtype(dtype).kind == "c" else values
    return (values @ values.conj().mT + 5 * np.eye(shape[-1])).astype(dtype)


@pytest.mark.parametrize("ufunc", [x for x in OTHERS if x not in (np.isnat, *DECOMPOSED)], ids=str)
def test_every_other_ufunc_of_numpy(ufunc):
    count = ufunc.nin
    dtype = float if "d" * count in {types[:count] for types in ufunc.types} else int
    x = np.arange(-20, 30).astype(dtype)
    check_natively(lambda a, b: (ufunc(*(a, b)[:count]), ufunc(*(a[30], b[7])[:count])), x, x[::-1])


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("other", [(4, 1, 5), (5,), (3, 1), ()])
def test_operands_broadcast_in_any_layout(layout, other):
    x = laid_out(RANDOM.normal(size=(4, 3, 5)), layout)
    check_natively(lambda a, b: np.nextafter(a, b), x, RANDOM.normal(size=other))


def test_operands_are_promoted_as_numpy_does_it():
    def run(small, single):
        return np.nextafter(single, 2), np.nextafter(small, single), np.nextafter(1, 2.5)

    check_natively(run, np.arange(5, dtype=np.int16), np.ones(5, np.float32))


def test_sizes_may_vary_down_to_nothing():
    calls = [(RANDOM.normal(size=(n, 3)), np.ones(3)) for n in (5, 3000, 2, 1, 0)]
    check_calls(looped(lambda a, b: np.nextafter(a, b)), calls)


@pytest.mark.parametrize("threads", ["1", "3"])
def test_threads_share_a_large_loop_and_report_its_errors(monkeypatch, threads):
    monkeypatch.setenv("PIJIT_NUM_THREADS", threads)
    x = RANDOM.normal(size=(7, 3001))
    x[-1, -1] = np.finfo(float).max
    check_natively(lambda x: (np.nextafter(x, np.inf), np.nextafter(x[:, ::-1], x[0])), x)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(
    ("left", "right"),
    [
        ((40, 30), (30, 20)),
        ((200,), (200, 150)),
        ((150, 200), (200,)),
        ((3, 1, 20, 30), (2, 30, 10)),
        ((2, 3, 20, 30), (30,)),
        ((600, 1), (1, 5)),
    ],
)
def test_matrix_products_have_the_bits_of_numpy(left, right, layout):
    a, b = laid_out(RANDOM.normal(size=left), layout), RANDOM.normal(size=right)
    check_natively(lambda a, b: a @ b, a, b, exact=True)


@pytest.mark.parametrize("dtypes", ["fd", "Dd", "ld", "??", "FF"])
def test_products_of_every_kind(dtypes):
    """Sums of products of eighths are exact in any order. Others have NumPy's bits on request."""
    drawn = RANDOM.normal(size=(2, 20, 20)) * 3
    a, b = map(np.astype, np.round(drawn * 8) / 8, dtypes)
    check_natively(lambda a, b: (a @ b, np.dot(a, b.T), a.T @ a), a, b)
    check_natively(lambda a, b: (a @ b, a.T @ a), *map(np.astype, drawn, dtypes), exact=True)


def test_products_of_empty_and_unequal_shapes():
    sizes = [(30, 30, 30), (30, 31, 30), (30, 0, 0), (0, 30, 30), (31, 32, 32)]
    calls = [(np.ones((m, n)), np.ones((k, 30))) for m, n, k in sizes]
    check_calls(looped(lambda a, b: a @ b), calls, native=False)


LINALG = {
    "inv": lambda a: np.linalg.inv(a),
    "det": lambda a: np.linalg.det(a),
    "slogdet": lambda a: np.linalg.slogdet(a),
    "solve": lambda a: (np.linalg.solve(a, a[..., :2]), np.linalg.solve(a, np.ones(3, a.dtype))),
    "cholesky": lambda a: (np.linalg.cholesky(a), np.linalg.cholesky(a, upper=True)),
    "eigh": lambda a: (np.linalg.eigh(a), np.linalg.eigvalsh(a, UPLO="U")),
}


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("name", LINALG)
def test_linear_algebra(name, backend):
    for a in (
        definite(3),
        np.asfortranarray(definite(2, 4, 3, dtype=np.complex64)),
        laid_out(definite(5, 3, dtype=int), "strided"),
    ):
        check_natively(LINALG[name], a, backend=backend)


@pytest.mark.parametrize("action", ["always", "error"])
@pytest.mark.parametrize("name", LINALG)
def test_linear_algebra_warns_and_raises_as_numpy_does(name, action):
    awkward = [np.zeros((3, 3)), -np.eye(3), np.full((3, 3), np.nan), np.eye(3) * 1e200]
    shapes = [np.ones((3, 2)), np.ones(3), np.ones((0, 0))]
    calls = [(a,) for a in (definite(3), *awkward, *shapes)]
    check_calls(looped(LINALG[name]), calls, action=action, native=False)


def test_a_singular_matrix_raises_after_the_passes_before_it():
    def run(stack, out):
        for k in range(len(stack)):
            out[k] = np.linalg.inv(stack[k] * 2).sum(axis=0)[0]

    check_compiled(run, np.array([np.eye(2), np.eye(2) * 2, np.eye(2)]), np.zeros(3))
    check(run, np.array([np.eye(2), np.ones((2, 2)), np.eye(2)]), np.zeros(3))


@pytest.mark.parametrize("action", ["always", "error"])
@pytest.mark.parametrize("setting", ["warn", "ignore", "raise"])
def test_errors_follow_errstate_and_the_filters(setting, action):
    big = np.full((30, 30), 1e200)
    with np.errstate(all=setting, under="ignore"):
        check(looped(lambda a: (np.nextafter(a * 1e108, np.inf), a @ a)), big, action=action)
        check(looped(lambda a: np.power(2, a)), np.array([1, -1]), action=action)


def test_an_old_flag_is_not_taken_for_a_new_error(monkeypatch):
    def run(a, x):
        for _ in range(2):
            y = np.isfinite(x * 1e308 * 10)
            b = np.linalg.inv(a)
        return y, b

    with np.errstate(all="ignore"):
        compiled = pijit(run)
        compiled(np.eye(2), np.ones(100))
        monkeypatch.setattr(np.linalg._linalg, "_makearray", None)  # NumPy's `inv` would raise
        assert np.array_equal(compiled(np.eye(2), np.ones(100))[1], np.eye(2))


def test_tiny_results_stay_on_the_stack():
    report = report_of(looped(lambda a: np.linalg.det(np.linalg.inv(a * 2))), definite(2))
    nodes = [node for node in report.graphs[0].walk() if node.name in ("empty", "host")]
    assert all("stack" in node.attrs for node in nodes if node.results[0].is_array)


def test_special_functions():
    special = pytest.importorskip("scipy.special")

    def run(x, n):
        return special.erf(x), special.jv(n, x), special.sici(x[2]), special.expit(x[1] * 2)

    check_natively(run, np.linspace(0, 3, 50), 2)
    with special.errstate(all="raise"):
        check_calls(looped(lambda x: special.gammaln(x)), [(np.ones(3),), (np.zeros(3),)])


def test_other_threads_run_during_a_large_product():
    seen, stop, a = [], threading.Event(), np.ones((400, 400))

    def run(a, ticks):
        before = ticks[0]
        product = (a + 1) @ a
        return ticks[0] - before, product

    def tick():
        while not stop.wait(0.0005):
            ticks[0] += 1

    ticks, compiled, thread = np.zeros(1), pijit(run), threading.Thread(target=tick)
    before = stats().native_calls
    thread.start()
    while not any(seen) and len(seen) < 50:
        seen.append(compiled(a, ticks)[0])
    stop.set()
    thread.join()
    assert any(seen) and stats().native_calls == before + len(seen)
