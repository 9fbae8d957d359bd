"""Backends that users write: callables that take a graph and return a function."""

import numpy as np
import pytest

from examples.custom_backend import extended
from pijit import explain, pijit, stats
from pijit.backend.custom import BackendError, Values, built_in
from pijit.backend.ir.verifier import InvalidGraph
from pijit.backend.ops import OPS
from tests.support import check_calls

X = np.linspace(1, 2, 100)


def affine(x):
    return x * 2 + 1


def interpreter(graph):
    """For graphs with no regions. A failed check leaves by the last checkpoint."""

    def run(*inputs):
        values = Values(zip(graph.inputs, inputs, strict=True))
        for node in graph.body.nodes:
            operands = [values[operand] for operand in node.args]
            if node.name in ("checkpoint", "exit"):
                way_out = node.attrs["number"], *operands
            elif node.name == "check":
                if not operands[0]:
                    break
            elif node.name == "load":
                values[node.result] = operands[0][tuple(operands[1:])]
            else:
                values[node.result] = node.op.compute(operands, node.result.dtype)
        runs.append(way_out[0])
        return way_out

    return run


runs = []


def test_a_backend_runs_the_graph_with_varying_sizes_and_python_numbers():
    def mixed(x, k):
        return x * k + len(x), k * 2.0

    runs.clear()
    calls = [(X, 1.5), (X[:50], 2.5), (X[:7], 3.5)]
    check_calls(mixed, calls, native=False, backend=interpreter)
    assert len(runs) == 3


def test_a_checkpoint_hands_over_to_python_and_a_speculation_is_dropped():
    def pick(x, index):
        return x * x[index[0]]

    runs.clear()
    calls = [(X, np.array([at])) for at in (3, 500, -1, -2, 4)]
    check_calls(pick, calls, native=False, backend=interpreter)
    assert len(runs) == 5 and runs[1] == 0 and runs[-2] == runs[-1] != 0


@pytest.mark.parametrize("target", ["llvm", "numpy"])
def test_a_backend_wraps_a_target_through_loops_breaks_and_errors(target):
    graphs, entered = [], []

    def wrapping(graph):
        graphs.append(graph)
        inner = built_in(graph, target)
        return lambda *inputs: entered.append(1) or tuple(inner(*inputs))

    def work(x, rng, n, scale):
        for i in range(n):
            x[i] += i
        id(x)
        try:
            return x / x[0] + rng.dirichlet(scale)[0]
        except ValueError:
            return -x

    rng, good = np.random.default_rng(0), np.ones(2)
    calls = [(X, rng, 5, good), (X, rng, 500, good), (X - 1, rng, 5, good), (X, rng, 5, -good)]
    before = stats().native_calls
    check_calls(work, calls, native=target == "llvm", backend=wrapping)
    assert len(graphs) > 1 and len(entered) >= 7
    assert (stats().native_calls > before) == (target == "llvm")


def test_a_backend_rewrites_the_graph_and_explain_reports_the_result():
    def subtracting(graph):
        for node in graph.walk():
            node.op = OPS["subtract"] if node.name == "add" else node.op
        return built_in(graph)

    compiled = pijit(affine, backend=subtracting)
    assert np.array_equal(compiled(X), X * 2 - 1)
    assert [kernel.operations for kernel in explain(compiled, X).kernels] == [
        ("multiply", "subtract")
    ]


def test_a_declined_graph_runs_plainly_and_says_why():
    compiled, before = pijit(lambda x: x.sum(), backend=extended), stats().captures
    assert compiled(X) == compiled(X) == X.sum()
    assert stats().captures == before + 1
    assert "the backend extended declined it: sum" in explain(compiled, X).breaks[0].reason


def returning(make_answer):
    return lambda graph: lambda x: make_answer(graph.body.nodes[-1].attrs["number"], x)


def without_exit(graph):
    graph.body.nodes.pop()
    return built_in(graph)


MISBEHAVIOURS = {
    "raised ZeroDivisionError": lambda graph: 1 / 0,
    "must return a function, not NoneType": lambda graph: None,
    r"must return \(number, \*operands\).*array": returning(lambda n, x: x),
    r"numbers are \[0, \d\], but returned \(77": returning(lambda n, x: (77, x)),
    "gave 2 operands for exit ., which has 1": returning(lambda n, x: (n, x, x)),
    r"gave float32\[100\] .* which is float64\[100\]": returning(lambda n, x: (n, x.astype("f"))),
    r"gave float64\[99\]": returning(lambda n, x: (n, x[1:])),
    r"gave object\[\]": returning(lambda n, x: (n, None)),
    "called with, once": lambda graph: built_in(graph) and built_in(graph),
    "'gcc' is not a target": lambda graph: built_in(graph, "gcc"),
    InvalidGraph.__name__: without_exit,
}


@pytest.mark.parametrize("message", MISBEHAVIOURS)
def test_misbehaviour_is_a_clear_error_and_not_a_bug_of_pijits(monkeypatch, message):
    monkeypatch.delenv("PIJIT_STRICT")
    compiled, before = pijit(affine, backend=MISBEHAVIOURS[message]), stats().internal_errors
    for _ in range(2):
        with pytest.raises(BackendError, match=message):
            compiled(X)
    assert stats().internal_errors == before


def test_what_the_function_raises_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        pijit(affine, backend=returning(lambda n, x: 1 / 0))(X)
