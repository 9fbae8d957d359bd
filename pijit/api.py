"""The public functions. The compiler is imported when a decorated function is first called."""

from __future__ import annotations

import functools
import os
import sys
import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar, overload

from .directives import DISABLED
from .options import Environment, Options, check_variable_names

if TYPE_CHECKING:
    from .report import Report

try:
    from . import decorated, pickling  # noqa: F401 (it registers with `copyreg`)
except ImportError as error:  # setup.py builds the core only for interpreters that it supports
    HAS_CORE, _problem = False, "" if isinstance(error, ModuleNotFoundError) else f" ({error})"
else:
    HAS_CORE, _problem = True, ""

F = TypeVar("F", bound=Callable[..., Any])
_DESCRIPTORS = (classmethod, property, functools.cached_property, functools.partialmethod)
_has_warned = False


def why_no_core() -> str:
    build = "free-threaded " * ("free-threading" in sys.version)
    version = f"{build}{sys.implementation.name} {sys.version.split()[0]}"
    message = f"pijit has no compiled core for {version}{_problem}, so code runs plainly"
    parent = os.path.dirname(os.path.dirname(__file__))
    if os.path.exists(os.path.join(parent, "setup.py")):  # which hides an installed copy
        message += f". It was imported from the clone {parent}: start Python in another folder, "
        message += "or build it there with `pip install -e .`"
    return message


def warn_of_interpreter(stacklevel: int) -> None:
    global _has_warned
    if not _has_warned:
        _has_warned = True
        warnings.warn(why_no_core(), RuntimeWarning, stacklevel=stacklevel + 1)


@overload
def pijit(function: F, /, **options: Any) -> F: ...
@overload
def pijit(**options: Any) -> Callable[[F], F]: ...
def pijit(function: Any = ..., /, **options: Any) -> Any:
    """Compile a function in its first call. It gives the same answers, and never refuses.

    backend: "llvm" for machine code, "numba" for the same through Numba, "numpy" for the reference
        target, or a callable that takes a graph and returns a function.
    device: "cpu", or "cuda" to run array operations on an NVIDIA GPU.
    fullgraph: raise GraphBreakError where Python would have to take over.
    dynamic: None compiles for any size once a size varies; True always does; False never does.
    exact: give every bit that NumPy gives, also for sums and transcendental functions.
    """
    check_variable_names()
    environment = Environment.read()
    chosen = Options.of(options, environment)
    if environment.enabled and not HAS_CORE:
        warn_of_interpreter(stacklevel=2)

    def decorate(function: Any) -> Any:
        if not (callable(function) or isinstance(function, _DESCRIPTORS)):
            raise TypeError(
                f"pijit takes a function, not {type(function).__name__}; options are keywords"
            )
        is_on = environment.enabled and HAS_CORE
        return decorated.compiled(function, chosen) if is_on else function

    return decorate if function is ... else decorate(function)


def explain(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Report:
    """Call a plain or decorated function once, compiled afresh, and report what was done."""
    from .report import Report

    environment, sessions, earlier_sessions = Environment.read(), [], []

    def afresh(plain_or_decorated: Any) -> Any:
        options = Options.of({}, environment)
        if decorated.undecorated(plain_or_decorated) is not plain_or_decorated:
            options = plain_or_decorated._lookup.options
            earlier_sessions.append(plain_or_decorated._lookup.session)
        dispatcher = decorated.dispatcher_of(plain_or_decorated, options)
        sessions.append(dispatcher._lookup.session)
        sessions[-1].journal, sessions[-1].is_explained = [], True
        return dispatcher

    if environment.enabled and HAS_CORE:
        function = decorated.replace_functions(function, afresh)
    function(*args, **kwargs)
    entries = [entry for session in sessions for _, entry in session.journal]
    limits = [limit for session in earlier_sessions + sessions for limit in session.limits()]
    return Report.of(entries, limits)


def disable(function: F) -> F:
    """Never compile or inline this function. A call to it is a graph break."""

    def mark(plain_or_decorated: Any) -> Any:
        DISABLED[id(plain_or_decorated.__code__)] = plain_or_decorated.__code__
        return decorated.undecorated(plain_or_decorated)

    marked: F = decorated.replace_functions(function, mark) if HAS_CORE else function
    return marked


@disable
def graph_break() -> None:
    """End the graph here. Compilation resumes after this call."""


def reset() -> None:
    """Forget all compiled code, and all that was learnt from compiling it."""
    for session in list(decorated.SESSIONS) if HAS_CORE else []:
        session.reset()
    if engine := sys.modules.get(f"{__package__}.backend.targets.llvm.loading.engine"):
        engine.forget()
