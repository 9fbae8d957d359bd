"""`device="cuda"` is honoured wherever a function is called from, or else fails at once."""

import pickle

import cloudpickle
import pytest

from pijit import pijit
from tests.cuda.support import grid
from tests.processes import run_python

_DECORATE = "from pijit import pijit\n@pijit(device='cuda')\ndef f(x): return x\nprint('decorated')"


def test_the_error_comes_at_decoration():
    """What is missing depends on what is installed."""
    done = run_python("-c", _DECORATE, NUMBA_ENABLE_CUDASIM="0", CUDA_VISIBLE_DEVICES="")
    error = done.stderr.splitlines()[-1]
    assert not done.stdout and "device='cuda'" in error and "GPU" in error


def test_the_error_says_what_to_install():
    done = run_python("-c", f"import sys; sys.modules['numba'] = None\n{_DECORATE}")
    assert not done.stdout and 'pip install "pijit[cuda]"' in done.stderr.splitlines()[-1]


def test_no_gpu_is_needed_when_pijit_is_off():
    done = run_python("-c", _DECORATE, NUMBA_ENABLE_CUDASIM="0", PIJIT="0")
    assert done.stdout == "decorated\n"


def test_bad_options():
    with pytest.raises(ValueError, match="must be one of 'cpu', 'cuda'"):
        pijit(device="gpu")
    with pytest.raises(ValueError, match="cannot use 'numpy'"):
        pijit(device="cuda", backend="numpy")


@pytest.mark.parametrize(("outer", "inner"), [("cpu", "cuda"), ("cuda", "cpu"), ("cuda", "cuda")])
def test_a_callee_runs_on_the_gpu_if_it_or_its_caller_asks(traffic, outer, inner):
    double = pijit(lambda x: x * 2, device=inner)
    got = pijit(lambda x: double(x + 1), device=outer)(grid(40))
    assert (got == 2 * grid(40) + 2).all() and traffic["kernels"] == 1


def test_it_travels_with_a_pickled_function(traffic):
    double = pickle.loads(cloudpickle.dumps(pijit(lambda x: x * 2, device="cuda")))
    assert (double(grid(40)) == 2 * grid(40)).all() and traffic["kernels"] == 1
