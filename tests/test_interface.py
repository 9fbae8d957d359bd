"""The decorator, its options, the environment variables, `explain` and `stats`."""

import pickle
import textwrap
from pathlib import Path

import numpy as np
import pytest

import pijit as package
from pijit import GraphBreakError, disable, explain, graph_break, pijit, reset, stats
from pijit.hook import compiling
from tests.processes import run_python

X = np.linspace(0, 1, 1000)


def affine(x, k=2.0):
    """Scale and shift."""
    return x * k + 1


@package
def decorated_by_module(x):
    return x * x + 1


def run_script(source, **variables):
    program = "import numpy as np\nfrom pijit import *\n" + textwrap.dedent(source)
    return run_python("-c", program, **variables)


def test_the_module_is_a_decorator_and_its_functions_pickle():
    before = stats().native_calls
    assert np.array_equal(decorated_by_module(X), X * X + 1)
    assert stats().native_calls == before + 1
    assert pickle.loads(pickle.dumps(decorated_by_module)) is decorated_by_module


@pytest.mark.parametrize(
    ("options", "error", "listed"),
    [
        ({"backend": "gcc"}, ValueError, "'llvm', 'numpy'"),
        ({"exact": 1}, ValueError, "False, True"),
        ({"dynamic": "yes"}, ValueError, "None, False, True"),
        ({"fastmath": True}, TypeError, "backend, device, fullgraph, dynamic, exact"),
    ],
)
def test_a_wrong_option_lists_the_valid_ones(options, error, listed):
    with pytest.raises(error, match=listed):
        pijit(**options)


def test_only_functions_are_decorated():
    with pytest.raises(TypeError, match="options are keywords"):
        pijit("llvm")


@pytest.mark.parametrize(
    ("name", "value", "listed"),
    [
        ("PIJIT", "off", "'0', '1'"),
        ("PIJIT_LOG", "breaks,everything", "'breaks', 'guards'"),
        ("PIJIT_BACKEND", "gcc", "'llvm', 'numpy'"),
        ("PIJIT_NUM_THREADS", "0", "positive integer"),
        ("PIJIT_STIRCT", "1", "PIJIT_STRICT"),
    ],
)
def test_a_wrong_variable_lists_the_valid_ones(monkeypatch, name, value, listed):
    monkeypatch.setenv(name, value)
    with pytest.raises(ValueError, match=listed):
        pijit(affine)


def test_variables_give_defaults_and_options_override_them(monkeypatch):
    monkeypatch.setenv("PIJIT_BACKEND", "numpy")
    assert not explain(pijit(affine), X).kernels
    assert explain(pijit(affine, backend="llvm"), X).kernels


def test_pijit_0_switches_the_decorator_off(monkeypatch):
    monkeypatch.setenv("PIJIT", "0")
    assert pijit(affine) is affine
    assert not explain(affine, X).graphs


def test_stats_count_captures_kernels_and_calls(monkeypatch, tmp_path):
    monkeypatch.setenv("PIJIT_CACHE_DIR", str(tmp_path))
    reset()
    first, second, before = pijit(affine), pijit(affine), stats()
    for function in (first, first, second):
        function(X)
    after = stats()
    changes = {name: getattr(after, name) - getattr(before, name) for name in vars(after)}
    assert changes == {
        "captures": 2,
        "kernels_compiled": 1,
        "cache_hits": 1,
        "native_calls": 3,
        "internal_errors": 0,
    }


def test_reset_forgets_compiled_code():
    compiled = pijit(affine)
    compiled(X)
    reset()
    before = stats()
    assert np.array_equal(compiled(X), affine(X))
    assert stats().captures == before.captures + 1


def test_explain_runs_once_and_names_each_part(capsys):
    def work(x):
        y = np.sort(x * 2)
        print("between")
        return y + 1

    report = explain(work, X)
    assert capsys.readouterr().out == "between\n"
    assert [len(part) for part in (report.graphs, report.kernels, report.host_ops)] == [2, 2, 1]
    (stop,) = report.breaks
    assert (stop.filename, stop.lineno) == (__file__, work.__code__.co_firstlineno + 2)
    assert "print" in stop.reason and stop.hint
    assert "x is a contiguous float64[1000] array" in report.guards
    assert "np.sort" in str(report) and stop.reason in str(report)


def test_directives_break_the_graph_and_fullgraph_raises():
    @disable
    def opaque(x):
        return x * 3

    def work(x):
        y = opaque(x + 1)
        graph_break()
        return y + 1

    report = explain(work, X)
    assert ["asks for Python" in stop.reason for stop in report.breaks] == [True, True]
    assert [kernel.operations for kernel in report.kernels] == [("add",), ("add",)]
    with pytest.raises(GraphBreakError, match="opaque"):
        pijit(work, fullgraph=True)(X)
    assert np.array_equal(pijit(affine, fullgraph=True)(X), affine(X))


def test_a_very_long_function_is_declined_with_a_reason():
    names = {}
    exec("def long(x):\n" + " x = x * 0.5 + 1\n" * 4000 + " return x", names)
    report = explain(names["long"], X)
    assert not report.graphs and "long has more than" in report.breaks[0].reason
    with pytest.raises(GraphBreakError, match="split it up"):
        pijit(names["long"], fullgraph=True)(X)


def test_a_bug_raises_when_strict(monkeypatch):
    monkeypatch.setattr(compiling, "build", lambda *arguments: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        pijit(affine)(X)


def test_a_bug_otherwise_warns_once_and_runs_plainly():
    done = run_script("""
        from pijit.hook import compiling
        compiling.build = lambda *arguments: 1 / 0
        print([pijit(f)(np.ones(9)).sum().item() for f in (lambda x: x + 1, lambda x: x * 3)])
        print(stats().internal_errors)
    """)
    assert done.stdout == "[18.0, 27.0]\n2\n"
    assert done.stderr.count("pijit failed to compile") == 1


def test_each_log_topic_says_why():
    topics = ("breaks", "guards", "recompiles", "partition", "code", "timing")
    done = run_script(
        """
        @pijit
        def f(x):
            id(x)
            return x * 2
        f(np.ones(99)), f(np.ones(99, "f4"))
        """,
        PIJIT_LOG=",".join(topics),
    )
    assert all(f"pijit.{topic}: f at" in done.stderr for topic in topics)
    assert "no longer holds that x is a contiguous float64[99] array" in done.stderr


def test_importing_and_decorating_load_no_compiler():
    done = run_script("""
        import sys
        pijit(lambda x: x)
        print([name for name in ("llvmlite", "bytecode") if name in sys.modules])
    """)
    assert done.stdout == "[]\n"


def test_the_example_runs():
    done = run_script(Path(__file__).parents[1].joinpath("examples", "heat.py").read_text())
    assert "Every bit of the result is NumPy's" in done.stdout, done.stderr


def test_a_report_says_why_nothing_was_compiled():
    assert "nothing to gain" in str(explain(lambda a, b: a + b, 1, 2))
    assert "not Python code" in str(explain(np.add, 1, 2))
    for backend in ("llvm", "numpy"):
        assert "plainly" not in str(explain(pijit(lambda x: x + 1, backend=backend), np.ones(9)))
