"""pijit: a JIT compiler for unmodified NumPy programs."""

import os
import sys
import types

from .api import disable, explain, graph_break, pijit, reset
from .counters import stats
from .directives import GraphBreakError

__all__ = ["GraphBreakError", "disable", "explain", "graph_break", "pijit", "reset", "stats"]

# OpenBLAS's threads spin for 0.1 s after each product, on the cores that the next kernel needs.
if "numpy" not in sys.modules and os.environ.get("PIJIT") != "0":
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "16")


def load_ipython_extension(shell: object) -> None:
    """`%load_ext pijit` speeds up the cells that follow, as PIJIT=1 does a script."""
    from . import autojit

    autojit.start()


def unload_ipython_extension(shell: object) -> None:
    from . import autojit

    autojit.stop()


class _CallableModule(types.ModuleType):
    """Lets `import pijit` be followed by `@pijit`."""

    __call__ = staticmethod(pijit)


sys.modules[__name__].__class__ = _CallableModule
