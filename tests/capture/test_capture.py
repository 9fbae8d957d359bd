"""What the tracer follows, what it guards, and where it stops."""

import collections
import dataclasses
import functools
import gc
import types
import weakref

import numpy as np
import pytest

from pijit import GraphBreakError, disable, explain, graph_break, pijit, stats
from pijit.capture.breaks import MAX_INLINE_DEPTH, MAX_NESTING, MAX_NODES, MAX_VERSIONS
from tests.compare import differences
from tests.support import check, check_calls, check_compiled, report_of

X = np.arange(6.0)
SCALE = 2.0
SETTINGS = {"offset": 1.5, "weights": [1.0, 2.0]}
Pair = collections.namedtuple("Pair", "first second")
WHOLE = []


def whole(function):
    WHOLE.append(function)
    return function


def defined(source, **names):
    names |= {"np": np}
    exec(source, names)
    return names["f"]


@dataclasses.dataclass
class Model:
    weight: float = 3.0
    bias = 0.5

    def apply(self, x):
        return x * self.weight + self.bias

    @staticmethod
    def square(x):
        return x * x

    @classmethod
    def shifted(cls, x):
        return x + cls.bias


class Derived(Model):
    pass


@dataclasses.dataclass(slots=True)
class Slotted:
    weight: float = 3.0


MODEL, SLOTTED, PAIR = Model(), Slotted(), Pair(1.0, 2.0)


def affine(x, /, scale=2.0, *rest, shift=1.0):
    return x * scale + shift + len(rest)


@whole
def locals_and_unpacking(x):
    a, (b, c) = x + 1, (x * 2, 3)
    a, b = b, a
    unused = a - b
    del unused
    return a * c, [b, None, "text"]


@whole
def globals_and_containers(x):
    return x * SCALE + SETTINGS["offset"] * SETTINGS["weights"][-1]


@whole
def attributes_and_methods(x):
    return MODEL.apply(x) + MODEL.square(x) * SLOTTED.weight + PAIR.second * np.pi


@whole
def attributes_of_classes(x):
    return (
        Derived.square(x) * Model.bias + Derived.shifted(x) + Model.apply(MODEL, MODEL.shifted(x))
    )


@whole
def keyword_calls(x):
    return affine(x) + affine(x, shift=x, scale=3) + affine(x, 1, 2, 3)


@whole
def closures_and_lambdas(x):
    def scaled(y, by=2):
        return y * by + x

    return scaled(x) + (lambda y: scaled(y, by=y))(x + 1)


@whole
def annotated_inner_function(x):
    def scaled(y: np.ndarray, by: float = 2) -> np.ndarray:
        return y * by

    return scaled(x)


@whole
def tuples_and_slices(x):
    inner, shape = slice(1, -1), (*x.shape, 1)
    return x[inner] * shape[0] + len(shape[1:] + shape)


@whole
def branches_on_what_is_guarded(x, mode="double", dtype=None, extra=None):
    if mode in ("double", "twice") and x.ndim == 1 and isinstance(x, np.ndarray):
        x = x * 2
    if dtype is None:
        dtype = x.dtype
    return x + extra if extra is not None or dtype is None else x - 1


@whole
def comprehensions(x):
    return sum([x * weight for weight in SETTINGS["weights"] if weight is not None])


@pijit
def decorated(x):
    return x + 1


@whole
def decorated_callee(x):
    return decorated(x) * 2


@pytest.mark.parametrize("function", WHOLE)
def test_one_graph(function):
    assert len(check_compiled(function, X).graphs) == 1


def test_the_decorated_function_takes_any_form_of_call():
    jitted = pijit(affine)
    for args, keywords in [((), {}), ((3.0, 1, 2), {}), ((), {"shift": X, "scale": 4.0})]:
        before = stats().native_calls
        assert not differences(affine(X, *args, **keywords), jitted(X, *args, **keywords), True)
        assert stats().native_calls == before + 1
    with pytest.raises(TypeError, match="unexpected keyword argument 'size'"):
        jitted(X, size=1)


@pytest.mark.parametrize("call", ["affine()", "affine(x, 1, scale=2)", "affine(x=x)"])
def test_a_wrong_call_raises_as_in_python(call):
    check(defined(f"def f(x):\n x += 1\n return {call}", affine=affine), X)


# Breaks


@disable
def opaque(*values, **named):
    return values[0]


def test_capture_resumes_after_a_break():
    def halves(x):
        y = x * 2 + 1
        graph_break()
        return y * y - x

    report = report_of(halves, X)
    assert [(item.filename, item.lineno) for item in report.breaks] == [
        (__file__, halves.__code__.co_firstlineno + 2)
    ]
    assert len(report.kernels) == 2
    check(halves, X)
    with pytest.raises(GraphBreakError, match="graph_break"):
        pijit(halves, fullgraph=True)(X)


@pytest.mark.parametrize(
    "statement",
    [
        "y = (x + 1) * opaque(x * 2, key=x - 1) + x",
        "y = np.add(x * 2, model.apply(opaque(x + 1)))",
        "y = [opaque(x * k) + k for k in range(3)][1]",
        "y = sum(x * k for k in range(3))",
        "y = {'a': x * 2, **{'b': x}}['a']",
        "y = x * len(f'{x[1] * 2:.3f} and {x[0]!r}')",
        "first, *rest = x * 2; y = x * first + rest[0]",
        "y = affine(*(x * 2, 3.0), **{'shift': 1})",
        "model.weight = 4.0; y = model.apply(x)",
        "global z; z = x * 2; y = z + 1",
        "import math; y = x * math.pi",
        "with np.errstate(all='ignore'): y = 1 / x",
        "y = x * 2; y = y + len(locals())",
        "class Local: k = 2\n y = x * Local.k",
        "match x.shape:\n  case (n,): y = x * n",
        "y = [opaque(lambda: x * k) for k in (1, 2)][0]()",
        "k = 2; y = [opaque(x) * k for k in range(3)][1] * (lambda: k)()",
        "y = x if opaque(x[1] > 2) and not opaque(None) else -x",
        "for key in {'a': 1, 'b': 2}: y = x * len(key)",
        "y = x\n for k in iter([1, 2, 3]):\n  y = y * k\n  if k == 2: break",
    ],
)
def test_code_around_a_break_is_compiled(statement):
    source = f"def f(x, model):\n x = x * 3\n {statement}\n return y * 2 + x"
    function = defined(source, opaque=opaque, affine=affine)
    check(function, X, Model())
    report = report_of(function, X, Model())
    assert len(report.kernels) >= 1 + bool(report.breaks)


def test_the_hook_captures_a_callee_that_was_not_inlined():
    def callee(x, **options):
        return x * x + 1

    def by_keywords(x):
        return callee(x, unused=1)

    def through_c(x):
        return functools.reduce(lambda total, y: total * y + 1, (x, x))

    for function in (by_keywords, through_c):
        assert report_of(function, X).kernels
        check(function, X)


def test_recursion_is_compiled_level_by_level():
    def power(x, n):
        return x * power(x, n - 1) if n else x + 1

    check_calls(power, [(X, 3), (X, 40)])


def test_a_disabled_function_is_never_compiled():
    @disable
    def plain(x):
        return x * x + 1

    assert not report_of(lambda x: plain(x), X).kernels


def test_a_property_runs_once_for_each_read():
    class Counting:
        reads = 0

        @property
        def weight(self):
            self.reads += 1
            return self.reads

    check(
        lambda x, counting: (x * counting.weight + counting.weight, counting.reads), X, Counting()
    )


# Guards


def captures_for(function, calls, **options):
    before = stats().captures
    check_calls(function, calls, **options)
    return stats().captures - before


def scale(x, by=2):
    return x * by + 1


@pytest.mark.parametrize(
    ("calls", "count"),
    [
        pytest.param([(X,), (X + 1,)], 1, id="contents"),
        pytest.param([(X,), (X.astype(np.float32),), (X,)], 2, id="dtype"),
        pytest.param([(X,), (X.reshape(2, 3),)], 2, id="rank"),
        pytest.param([(X.reshape(2, 3),), (X.reshape(3, 2).T,)], 2, id="order"),
        pytest.param([(X,), (np.arange(12.0)[::2],)], 2, id="strides"),
        pytest.param([(np.ones(n),) for n in (4, 5, 6, 700)], 2, id="sizes"),
        pytest.param([(X, by) for by in (0.5, 1.5, -0.0)], 1, id="floats"),
        pytest.param([(X, by) for by in (2, 3, 4, 5)], 2, id="integers"),
        pytest.param([(X, by) for by in (1, 1.0, True, np.float32(1))], 4, id="classes"),
    ],
)
def test_a_call_compiles_again_only_if_it_must(calls, count):
    assert captures_for(scale, calls) == count


@pytest.mark.parametrize(("dynamic", "count"), [(True, 1), (False, 3)])
def test_dynamic_decides_when_sizes_are_symbolic(dynamic, count):
    assert captures_for(scale, [(np.ones(n),) for n in (4, 5, 6)], dynamic=dynamic) == count


def test_strings_and_dtypes_that_vary_are_guarded_by_value():
    def chosen(x, mode, dtype):
        return (x * 2 if mode == "double" else x * SETTINGS[mode]).astype(dtype)

    jitted = pijit(chosen, fullgraph=True)
    for mode, dtype in [("double", "f4"), ("offset", "f8"), ("double", "i8")]:
        arguments = X, mode, np.dtype(dtype)
        assert not differences(chosen(*arguments), jitted(*arguments), exact=True)


def test_overlap_and_writeability_are_guarded():
    def shift(a, b):
        for i in range(1, len(a)):
            a[i] = b[i] * 2 + b[0]

    memory, frozen = np.arange(12.0), np.arange(6.0)
    frozen.flags.writeable = False
    calls = [(memory[:6], memory[6:]), (memory[1:7], memory[:6]), (X, X), (frozen, X)]
    check_calls(shift, calls, native=False)


@pytest.mark.parametrize(
    "change",
    [
        "scale = 5",
        "scale = np.arange(6)",
        "del scale",
        "abs = lambda x: x * 7",
        "helper = lambda x: x",
        "helper.__code__ = (lambda x, by=0, *, shift=0: x - by).__code__",
        "helper.__defaults__ = (9,)",
        "helper.__kwdefaults__['shift'] = 9",
        "f.__closure__[0].cell_contents = 9",
        "del f.__closure__[0].cell_contents",
        "box.size = 9",
        "Box.size = 9",
        "del Box.size",
        "Derived.size = 9",
        "Box.size = property(lambda self: 9)",
        "Box.method = lambda self, x: x * 9",
        "box.method = lambda x: x * 9",
        "Box.__getattribute__ = lambda self, name: 9 if name == 'size' else abs",
        "box.__class__ = type('Other', (Box,), {'size': 9})",
        "module.value = 9",
        "table['key'] = 9",
        "table.clear()",
        "layers.append(9)",
        "layers[0] = 9",
    ],
)
def test_a_change_outside_is_seen(change):
    source = """
scale, table, layers = 2, {"key": 2}, [2, 3]
module.value = 2
class Box:
    size = 2
    def method(self, x): return x + 2
class Derived(Box): pass
box = Box()
def helper(x, by=2, *, shift=2): return x * by + shift
def make(captured):
    def f(x):
        for layer in layers:
            x = x + layer
        x = box.method(helper(abs(x * scale)))
        return x * captured + box.size + Derived.size + module.value * table["key"]
    return f
f = make(2)
"""
    function = defined(source, module=types.ModuleType("module"))
    jitted = pijit(function)
    assert not report_of(function, X).breaks
    jitted(X)
    exec(change, function.__globals__)

    def result(f):
        try:
            return f(X)
        except (NameError, AttributeError, KeyError, TypeError) as error:
            return error

    assert not differences(result(function), result(jitted), exact=True)


# Limits


def test_a_site_is_compiled_a_bounded_number_of_times():
    calls = [(np.ones((2,) * rank),) for rank in range(1, MAX_VERSIONS + 4)]
    before = stats().captures
    jitted = check_calls(scale, calls, native=False, backend="numpy")
    assert stats().captures - before == MAX_VERSIONS
    assert any(f"{MAX_VERSIONS} times" in item.reason for item in explain(jitted, X).breaks)


def test_a_huge_function_is_compiled_in_parts():
    add_100 = defined("def f(x):\n return x" + " + 1" * 100)
    calls = " x = add_100(x)\n" * (MAX_NODES // 100 + 1)
    function = defined(f"def f(x):\n{calls} return x", add_100=add_100)
    report = report_of(function, X, backend="numpy")
    assert len(report.graphs) >= 2 and "limit" in report.breaks[0].reason


def test_a_long_chain_of_branches_is_compiled_in_parts():
    arms = "".join(f"  elif x[i] == {k}: x[i] = -{k}\n" for k in range(1, 2 * MAX_NESTING))
    function = defined(f"def f(x):\n for i in range(len(x)):\n  if x[i] == 0: pass\n{arms}")
    check(function, np.arange(0.0, 150, 10))


def test_many_branches_in_a_row_are_one_graph():
    steps = "".join(f"  if x[i] > {k}: total += {k}\n" for k in range(100))
    function = defined(f"def f(x):\n total = 0\n for i in range(len(x)):\n{steps} return total")
    check_compiled(function, np.arange(0.0, 150, 10), backend="numpy")


def test_a_deep_chain_of_calls_is_compiled_in_parts():
    depth = MAX_INLINE_DEPTH + 3
    chain = "".join(f"def f{k}(x): return f{k + 1}(x + 1) * 2\n" for k in range(depth))
    function = defined(f"{chain}def f{depth}(x): return x\nf = f0")
    assert "too deep" in report_of(function, X).breaks[0].reason
    check(function, X)


# Lifetimes


def straight(x, model):
    return model.apply(x)


def looping(x, model):
    for i in range(len(x)):
        x[i] = model.apply(x[i]) if x[i] > 1 else 0
    return x.sum()


def breaking(x, model):
    for i in range(len(x)):
        x[i] = opaque(model).apply(x[i])


def unrolling(x, model):
    for i in range(2):
        x += (x, model.apply(x))[i]


def with_a_host_operation(x, model):
    return np.sort(model.apply(x))


def failing(x, model):
    return model.apply(x)[100]


@pytest.mark.parametrize("backend", ["llvm", "numpy"])
@pytest.mark.parametrize(
    "function", [straight, looping, breaking, unrolling, with_a_host_operation, failing]
)
def test_the_capturing_call_keeps_no_argument_alive(function, backend):
    jitted, arguments = pijit(function, backend=backend), [np.arange(6.0), Model()]
    references = [weakref.ref(argument) for argument in arguments]
    gc.disable()
    try:
        try:
            jitted(*arguments)
        except IndexError:
            assert function is failing
        arguments.clear()
        assert [reference() for reference in references] == [None, None]
    finally:
        gc.enable()
