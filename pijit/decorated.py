"""What `@pijit` makes of each kind of callable."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable
from types import FunctionType, MethodType
from typing import TYPE_CHECKING, Any

from . import requirements
from .faults import containing_faults
from .hook import locks
from .hook._hook import Dispatcher
from .hook.collector import rare_collections
from .options import Options

if TYPE_CHECKING:
    from .hook.sessions import Session
    from .hook.sites import Site

SESSIONS: weakref.WeakSet[Session] = weakref.WeakSet()


class Lookup:
    """Finds a dispatcher's site. The compiler is imported when it is first asked."""

    def __init__(self, function: FunctionType, options: Options) -> None:
        self.function, self.options = function, options
        self.exact, self.on_gpu = options.exact, options.device != "cpu"  # for callers' guards
        self.twin: FunctionType | None = None  # what is pickled if it may go by name or by value
        self._session: Session | None = None

    @property
    def session(self) -> Session:
        with locks.SITES:
            if not self._session:
                with rare_collections():
                    self._session = self.new_session()
            return self._session

    def new_session(self) -> Session:
        from .hook.sessions import Session

        SESSIONS.add(session := Session(self.options))
        return session

    def entry_of(self, function: FunctionType) -> Site | None:
        with containing_faults():
            if requirements.are_met(self.options):
                return self.session.entry_of(function)
        return None


class CompiledObject:
    """Stands for a callable object. Its `__call__` is a slot, so that a call has no extra frame."""

    __slots__ = ("__call__", "__wrapped__")
    __call__: MethodType
    __wrapped__: Any

    def __init__(self, call: Any, instance: object) -> None:
        object.__setattr__(self, "__call__", MethodType(call, instance))
        object.__setattr__(self, "__wrapped__", instance)

    def __getattr__(self, name: str) -> Any:
        if name == "__deepcopy__":
            raise AttributeError(name)  # the instance's own would give a plain copy
        return getattr(self.__wrapped__, name)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self.__wrapped__, name, value)

    def __delattr__(self, name: str) -> None:
        delattr(self.__wrapped__, name)

    def __repr__(self) -> str:
        return f"<pijit of {self.__wrapped__!r}>"


def replace_functions(target: Any, replace: Callable[[Any], Any]) -> Any:
    """The same kind of callable or descriptor, around what `replace` gives for each function or
    dispatcher in it. One that has no Python code, such as a class or a ufunc, stays as it is."""
    cls = type(target)
    if cls is FunctionType or cls is Dispatcher:
        return replace(target)
    if cls is staticmethod or cls is classmethod:
        return cls(replace_functions(target.__func__, replace))
    if cls is MethodType:
        return cls(replace_functions(target.__func__, replace), target.__self__)
    if cls is property:
        parts = (replace_functions(f, replace) for f in (target.fget, target.fset, target.fdel))
        return cls(*parts, doc=target.__doc__)
    if cls is functools.cached_property:
        return cls(replace_functions(target.func, replace))
    if cls is functools.partial or cls is functools.partialmethod:
        made = cls(replace_functions(target.func, replace), *target.args, **target.keywords)
        vars(made).update(vars(target) | vars(made))
        return made
    if cls is CompiledObject:
        call, target = target.__call__.__func__, target.__wrapped__
    else:
        call = next((vars(c)["__call__"] for c in cls.__mro__ if "__call__" in vars(c)), None)
    if type(call) in (FunctionType, Dispatcher) and not isinstance(target, type):
        made = replace(call)
        return CompiledObject(made, target) if type(made) is Dispatcher else target
    return target


def undecorated(function: Any) -> Any:
    return function._function if type(function) is Dispatcher else function


def dispatcher_of(function: Any, options: Options, lookup: type[Lookup] = Lookup) -> Any:
    plain = undecorated(function)
    dispatcher: Any = functools.update_wrapper(Dispatcher(plain, lookup(plain, options)), function)
    dispatcher.__wrapped__ = plain
    return dispatcher


def compiled(target: Any, options: Options) -> Any:
    return replace_functions(target, lambda function: dispatcher_of(function, options))
