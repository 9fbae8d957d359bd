"""pijit: a JIT compiler for unmodified NumPy programs."""

import sys
import types

from .api import disable, explain, graph_break, pijit, reset
from .counters import stats
from .directives import GraphBreakError

__all__ = ["GraphBreakError", "disable", "explain", "graph_break", "pijit", "reset", "stats"]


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
