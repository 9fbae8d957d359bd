"""Whole-program mode: find what is hot in an unedited program, and compile it as it runs.

The program's code is never changed. A thread samples its stacks (`regions`), chooses where
compiling would pay (`planner`), and sets traps there for calls and for running loops. A copy of the
process compiles (`helper`), and the program only loads the result (`hot_sites`).
"""

from __future__ import annotations

import atexit
import os
from typing import TYPE_CHECKING

from .. import api
from ..logs import is_logged
from ..options import Environment, check_variable_names

if TYPE_CHECKING:
    from .planner import Planner

_planner: Planner | None = None


def start() -> None:
    """Start to watch the program, unless that has been done, or PIJIT=0."""
    global _planner
    check_variable_names()
    environment = Environment.read()
    if not environment.enabled:
        return
    if not api.HAS_CORE:
        api.warn_of_interpreter(stacklevel=2)
        return
    if not _planner:
        from .planner import Planner

        _planner = Planner(environment)
        atexit.register(stop)
    if is_logged("summary"):
        from .. import summary

        summary.include_atlas(_planner.atlas)
    _planner.start()


def start_from_environment() -> None:
    """For `pijit.pth`. Python would ignore an exception, and run the program all the same."""
    try:
        start()
    except (ValueError, ModuleNotFoundError) as error:
        os.write(2, f"pijit: {error}\n".encode())
        os._exit(2)


def stop() -> None:
    """Run plainly from now on. A compilation that is under way is not waited for."""
    if _planner:
        _planner.stop()
