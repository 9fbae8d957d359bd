"""A later run takes a version from the disk, unless anything that it relies on has changed."""

import gc
import sys
import textwrap
import types

import numpy as np
import pytest

from pijit import pijit, stats
from pijit.stored import shelves
from tests.processes import run_python
from tests.support import mismatches, outcome

X = np.linspace(0, 1, 300)
PRELUDE = """
import abc, collections, dataclasses, enum, functools, math, random
import numpy as np, pijit
"""


@pytest.fixture
def run(monkeypatch):
    """Runs `f` of a source as a new process would, and gives whether that was traced.

    The folder stays the same, since machine code that is still loaded is not stored again."""

    def run(source, *arguments, is_native=True):
        module = types.ModuleType("script")
        monkeypatch.setitem(sys.modules, "script", module)
        monkeypatch.setattr(shelves, "_written", set())
        exec(compile(PRELUDE + textwrap.dedent(source), "script.py", "exec"), vars(module))
        want, before = outcome(module.f, arguments or [X]), stats()
        assert not mismatches(want, outcome(pijit(module.f, exact=True), arguments or [X]))
        assert (stats().native_calls > before.native_calls) or not is_native
        return stats().captures > before.captures

    return run


# Each has a gap, and then what fills it in one run and in the next. `f` itself stays the same.
EDITS = {
    "a helper": ("def g(x): return x * {}\ndef f(x): return g(x) + 1", "2", "3"),
    "the sign of a zero": ("def g(x): return x * {}\ndef f(x): return g(x) * 2", "0.0", "-0.0"),
    "a default": ("def g(x, k={}): return x * k\ndef f(x): return g(x) + 1", "2", "3"),
    "a global": ("N = {}\ndef f(x): return x[:N] * 2", "100", "200"),
    "a closure": ("f = (lambda k: lambda x: x * k + 1)({})", "2", "3"),
    "a ufunc": ("g = np.{}\ndef f(x): return g(x) * 2", "sqrt", "square"),
    "a builtin": ("g = math.{}\ndef f(x): return x * g(x[9]) + 1", "sin", "cos"),
    "a dtype": ("T = np.{}\ndef f(x): return (x * 9).astype(T)", "float32", "int16"),
    "a constant of a class": ("class C: k = {}\ndef f(x): return x * C.k + 1", "2.5", "3.5"),
    "a tuple in a class": ("class C: k = (1, {})\ndef f(x): return x * C().k[1] + 1", "2", "3"),
    "a base's constant": (
        "class B: k = {}\nclass C(B): pass\nc = C()\ndef f(x): return x * c.k + 1",
        *("2", "3"),
    ),
    "the bases": (
        "class B: pass\nclass C({}): pass\nc = C()\ndef f(x): return x * 2 + isinstance(c, B)",
        *("B", "object"),
    ),
    "a property": (
        "class C:\n {}\n def k(self): return 2\nc = C()\ndef f(x): return x * 2 + callable(c.k)",
        *("@property", "@staticmethod"),
    ),
    "a new method": (
        "class C:\n def {}(self): return False\nc = C()\ndef f(x): return x * 2 + bool(c)",
        *("other", "__bool__"),
    ),
    "the fields of a tuple": (
        "P = collections.namedtuple('Q', '{}')\np = P(2.0, 3.0)\ndef f(x): return x * p.a + 1",
        *("a b", "b a"),
    ),
    "a dataclass": (
        "@dataclasses.dataclass\nclass D:\n k: float = {}\ndef f(x): return x * D().k + 1",
        *("2.0", "3.0"),
    ),
    "a local class": (
        "def make():\n class C: k = {}\n return C()\nc = make()\ndef f(x): return x * c.k + 1",
        *("2", "3"),
    ),
    "an enum's value": (
        "class E(enum.Enum): A = {}\ndef f(x): return x * 2 + {{E.A: 1}}[E.A] * E.A.value",
        *("2", "3"),
    ),
    "an enum's alias": (
        "class E(enum.Enum): A = 1; B = {}\ndef f(x): return x * 2 + len([e for e in E])",
        *("1", "2"),
    ),
    "what is registered": (
        "class A(abc.ABC): pass\nclass B: pass\nclass C: pass\nA.register({})\nb = B()\n"
        "def f(x): return x * 2 + isinstance(b, A)",
        *("B", "C"),
    ),
    "an alias": (
        "class A: pass\nclass B: pass\nC = {}\na = A()\ndef f(x): return x * 2 + (type(a) is C)",
        *("A", "B"),
    ),
    "a line that warns": ("{}def g(x): return 1 / x\ndef f(x): return g(x) + 1", "", "\n\n"),
}


@pytest.mark.parametrize("edit", EDITS)
def test_an_edit_is_seen(run, edit, monkeypatch):
    source, one, other = EDITS[edit]
    monkeypatch.setattr("abc.get_cache_token", sys.getrecursionlimit)  # as in runs that are alike
    assert [run(source.format(each)) for each in (one, one, other)] == [True, False, True]


def test_a_replaced_function_of_a_library_is_not_taken_for_it(run, monkeypatch):
    source = "def f(x): return np.sqrt(x) * 2"
    assert run(source) and not run(source)
    monkeypatch.setattr(np, "sqrt", np.cbrt)
    assert run(source)


def test_a_helper_that_has_been_disabled_is_not_inlined(run):
    source = "def g(x): return x * 7\ndef f(x): return g(x + 1) + 1\n"
    assert run(source) and run(source + "pijit.disable(g)")


def test_other_arguments_get_a_version_of_their_own_and_each_is_kept(run):
    source = "def f(x): return x * 2 + 1"
    assert [run(source, x) for x in (X, X[:99], X, X[:99])] == [True, True, False, False]


@pytest.mark.parametrize(
    "body",
    [
        "for i in range(len(x) + 1): x[i] += 1",
        "for i in range(9): x += 1; print(end='', file=None); id(x)",
        "return [g(x * k) for k in range(3)], {'x': x + 1}, (lambda: x)() is x",
        "random.seed(1); return x * 2 + random.random()",
        "for i in range(900): x[0] += hidden(i)",
    ],
)
def test_exits_and_breaks_work_from_the_disk(run, body):
    helpers = "def g(x): return x[::2] + 1\nhidden = pijit.disable(lambda i: i * 0.5)\n"
    assert [run(f"{helpers}def f(x):\n {body}") for _ in range(2)] == [True, False]


def test_a_capture_that_ran_out_is_not_tried_again(run, monkeypatch):
    monkeypatch.setattr("pijit.hook.sites.MAX_TRACED", 0)
    source = "def g(x): return x{}\ndef f(x): return g(x)"
    run(source.format(" + x" * 99), is_native=False)
    with monkeypatch.context() as patch:
        patch.delattr("pijit.hook.compiling.capture")
        run(source.format(" + x" * 99), is_native=False)
    assert run(source.format(" + x"))


def test_the_order_of_a_set_is_that_of_the_present_process(tmp_path):
    script = """if True:
        import numpy as np, pijit
        def f(x):
            for name in {"a", "bb", "ccc", "dddd", "eeeee"}:
                x = x * 10 + len(name)
            return x
        assert (pijit(f)(np.zeros(300)) == f(np.zeros(300))).all()
        print(pijit.stats().captures, pijit.stats().native_calls)
    """
    runs = (
        run_python("-c", script, PYTHONHASHSEED=seed, PIJIT_CACHE_DIR=str(tmp_path))
        for seed in "112"
    )
    assert [done.stdout for done in runs] == ["1 1\n", "0 1\n", "1 1\n"]


def test_a_running_loop_tests_for_the_very_code_of_its_callees(run):
    """A copy would be compared part by part, at every call-out."""
    source = "def g(x): return x * 0.5\ndef f(x):\n for _ in range(99): x = g(x) + 1\n return x"
    assert run(source) and not run(source)
    script, shelves._written = sys.modules["script"], set()
    jitted, before = pijit(script.f, exact=True), stats().captures
    jitted(X)
    (version,) = jitted._lookup.session.sites()[0].versions
    (objects,) = gc.get_referents(version.rechecks)
    assert stats().captures == before and any(each is script.g.__code__ for each in objects)
