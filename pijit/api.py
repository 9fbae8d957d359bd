"""The public functions. The compiler is imported when a decorated function is first called."""

from __future__ import annotations

import functools
import sys
import warnings
import weakref
from collections.abc import Callable
from types import CodeType, FunctionType, MethodType
from typing import TYPE_CHECKING, Any, TypeVar, overload

from .directives import DISABLED
from .options import Environment, Options, check_variable_names
from .report import Report

if TYPE_CHECKING:
    from .hook.sites import Session, Site

try:
    from .hook._hook import Dispatcher
except ImportError:
    _HAS_CORE = False
else:
    _HAS_CORE = True

F = TypeVar("F", bound=Callable[..., Any])
_sessions: weakref.WeakSet[Session] = weakref.WeakSet()


class _LazySession:
    def __init__(self, options: Options) -> None:
        self.options = options

    @functools.cached_property
    def session(self) -> Session:
        from .hook.sites import Session

        _sessions.add(session := Session(self.options))
        return session

    def __call__(self, function: FunctionType) -> Site | None:
        return self.session.entry_of(function)


@functools.cache
def _warn_of_interpreter() -> None:
    version = f"{sys.implementation.name} {sys.version.split()[0]}"
    warnings.warn(
        f"pijit has no compiled core for {version}, so code runs plainly",
        RuntimeWarning,
        stacklevel=4,
    )


def _undecorated(function: Any) -> Any:
    return function._function if _HAS_CORE and isinstance(function, Dispatcher) else function


def _compiled(function: Any, lookup: _LazySession) -> Any:
    if isinstance(function, staticmethod | classmethod):
        return type(function)(_compiled(function.__func__, lookup))
    if not callable(function):
        raise TypeError(
            f"pijit takes a function, not {type(function).__name__}; options are keywords"
        )
    if not _HAS_CORE:
        _warn_of_interpreter()
    elif isinstance(function, MethodType):
        return MethodType(_compiled(function.__func__, lookup), function.__self__)
    elif isinstance(function, Dispatcher | FunctionType):
        plain = _undecorated(function)
        dispatcher: Any = functools.update_wrapper(Dispatcher(plain, lookup), plain)
        dispatcher._exact = lookup.options.exact
        return dispatcher
    return function


@overload
def pijit(function: F, /, **options: Any) -> F: ...
@overload
def pijit(**options: Any) -> Callable[[F], F]: ...
def pijit(function: Any = ..., /, **options: Any) -> Any:
    """Compile a function in its first call. It gives the same answers, and never refuses.

    backend: "llvm" for machine code, or "numpy" for the reference target.
    fullgraph: raise GraphBreakError where Python would have to take over.
    dynamic: None compiles for any size once a size varies; True always does; False never does.
    exact: give every bit that NumPy gives, also for sums and transcendental functions.
    """
    check_variable_names()
    environment = Environment.read()
    chosen = Options.of(options, environment)

    def decorate(function: Any) -> Any:
        return _compiled(function, _LazySession(chosen)) if environment.enabled else function

    return decorate if function is ... else decorate(function)


def explain(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Report:
    """Call a plain or decorated function once, compiled afresh, and report what was done."""
    environment, plain = Environment.read(), getattr(function, "__func__", function)
    earlier = plain._lookup if _HAS_CORE and isinstance(plain, Dispatcher) else None
    lookup = _LazySession(
        earlier.options if isinstance(earlier, _LazySession) else Options.of({}, environment)
    )
    if not (environment.enabled and _HAS_CORE):
        function(*args, **kwargs)
        return Report()
    journal = lookup.session.journal = []
    _compiled(function, lookup)(*args, **kwargs)
    limits = earlier.session.limits if isinstance(earlier, _LazySession) else []
    return Report(
        tuple(entry.graph for entry in journal if entry.graph),
        tuple(
            dict.fromkeys(
                [
                    *(item for entry in journal for item in entry.breaks),
                    *limits,
                    *lookup.session.limits,
                ]
            )
        ),
        tuple(item for entry in journal for item in entry.guards),
        tuple(item for entry in journal for item in entry.kernels),
        tuple(item for entry in journal for item in entry.host_ops),
    )


def disable(function: F) -> F:
    """Never compile or inline this function. A call to it is a graph break."""
    plain: F = _undecorated(function)
    if isinstance(code := getattr(plain, "__code__", None), CodeType):
        DISABLED.add(code)
    return plain


@disable
def graph_break() -> None:
    """End the graph here. Compilation resumes after this call."""


def reset() -> None:
    """Forget all compiled code, and all that was learnt from compiling it."""
    for session in list(_sessions):
        session.reset()
    if engine := sys.modules.get(f"{__package__}.backend.targets.llvm.engine"):
        engine.forget()
