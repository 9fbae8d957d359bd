"""Every public function of the installed NumPy has a known fate."""

import importlib
import types
import warnings

import numpy as np
import pytest

from pijit.capture.numpy.catalogue import BREAKS, PURE, TRACED, WRITING
from pijit.capture.numpy.names import numpy_name
from tests import coverage_table
from tests.coverage_table import MODELLED
from tests.processes import run_python
from tests.support import check_calls, outcome

SERIES = ["polynomial", "chebyshev", "legendre", "hermite", "hermite_e", "laguerre"]
MODULES = ["", ".linalg", ".fft", ".lib", ".lib.stride_tricks", ".lib.scimath", ".lib.array_utils"]
MODULES += [".polynomial", *(f".polynomial.{series}" for series in SERIES)]
LEFT_TO_PYTHON = set().union(*BREAKS.values())


def public_names():
    names = set()
    for path in MODULES:
        module = importlib.import_module(f"numpy{path}")
        for name in getattr(module, "__all__", None) or dir(module):
            value = getattr(module, name)
            is_function = isinstance(
                value, type(np.sum) | types.FunctionType | types.BuiltinFunctionType
            )
            if is_function and not name.startswith("_"):
                own = f"np{path}.{name}"
                names.add(own if own in LEFT_TO_PYTHON else numpy_name(value) or f"unknown {own}")
    methods = (name for name in dir(np.ndarray) if callable(getattr(np.ndarray, name)))
    return names | {f".{name}" for name in methods if not name.startswith("_")}


def test_every_public_name_is_classified():
    assert public_names() - {*MODELLED, *PURE, *TRACED, *WRITING, *LEFT_TO_PYTHON} == set()


def test_no_name_has_two_fates():
    assert set() == PURE & WRITING
    assert {*MODELLED, *PURE, *TRACED, *WRITING} & LEFT_TO_PYTHON == set()


LIBRARY = """
import importlib, pkgutil, sys
from pijit.capture import numpy
from pijit.capture.numpy import library, table

def models(*names, models=table.models):
    homes.update(dict.fromkeys(names, sys._getframe(1).f_globals["__name__"].split(".")[-1]))
    return models(*names)

homes, table.models = {}, models
import pijit.capture.graphs
homes.clear()
assert table.model_of("np.median") and not table.model_of("np.i0") and len(homes) < 5
for module in pkgutil.iter_modules(numpy.__path__):
    importlib.import_module(f"{numpy.__name__}.{module.name}")
print(homes.items() ^ library.MODULES.items())
"""


def test_the_library_lists_just_the_models_that_are_imported_on_first_use():
    done = run_python("-c", LIBRARY)
    assert done.stdout == "set()\n", done.stderr


def test_the_coverage_table_is_current():
    message = "run `python -m tests.coverage_table`"
    assert coverage_table.PAGE.read_text() == coverage_table.page(), message


@pytest.mark.parametrize(
    "function",
    [
        lambda a, out: np.concatenate([a[2:], a[:2]], out=out),
        lambda a, out: np.take(a, [3, 0, 1, 1], out=out) + out,
        lambda a, out: a.round(1, out=out) * 2,
        lambda a, out: np.median([a, a * 2], axis=0, out=None) + out,
    ],
)
def test_a_host_operation_may_write_to_out(function):
    check_calls(function, [(np.arange(4) / 7, np.zeros(4))], backend="numpy", fullgraph=True)


# A function is called with the first of these that NumPy accepts.
ARGUMENTS = [
    *("v", "m", "3", "v, 2", "v, v", "m, m", "v, v, v", "v, v, 2", "v, v, v, v", "3, 2", "1, 2, 3"),
    *("i", "i, v", "[v, v]", "[m, m]", "v, i, 0", "v, i, v", "v, i, v, 0", "m, 0, 1", "v, 0.5"),
    *("v, v, (1, 1)", "v, v, v, (1, 1, 1)", "v, v > 1, v", "[v > 1], [v]", "i, (3, 3)", "v, (3,)"),
    *("[i, i], (3, 3)", "i, [v, v, v]", "v, float", "i.astype(np.uint8)", "'ij', m", "v, 'cpu'"),
    *("v[:1]", "m, 1", "m, v", "v, 1.5, float", "(v, v), m"),
]
OPERANDS = np.array([1.5, 0.5, 2.0]), np.eye(3) * 4 + 1, np.array([2, 0, 1])


def call_of(name):
    for arguments in ARGUMENTS:
        if name.startswith(".") and arguments[0] not in "vmi":
            continue
        receiver, _, rest = arguments.partition(",")
        call = f"({receiver}){name}({rest})" if name.startswith(".") else f"{name}({arguments})"
        function = eval(compile(f"lambda v, m, i: ({call}, v + 1)", __file__, "eval"))
        with warnings.catch_warnings(action="ignore"):
            result = outcome(function, OPERANDS).result
        if not isinstance(result, Exception):
            return function
    raise AssertionError(f"{name} takes none of the arguments that are tried")


@pytest.mark.parametrize(
    "name", sorted(public_names() & (PURE | WRITING) - {"np.empty", "np.empty_like"})
)
def test_a_listed_function_stays_in_the_graph(name):
    check_calls(call_of(name), [OPERANDS], bits=False, backend="numpy", fullgraph=True)
