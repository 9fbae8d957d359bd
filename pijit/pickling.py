"""How decorated functions are pickled, and how the copies that a process receives share their code.

A worker unpickles a function for each task. Each copy keeps its own globals and closure, as a plain
function's would. Only the session is shared, and its guards tell the copies apart where it matters.
"""

from __future__ import annotations

import copyreg
import functools
import sys
from collections.abc import Hashable, Iterator
from types import BuiltinFunctionType, CellType, FunctionType, ModuleType
from typing import TYPE_CHECKING, Any

from .decorated import CompiledObject, Lookup, dispatcher_of, replace_functions, undecorated
from .hook._hook import Dispatcher
from .options import Options

if TYPE_CHECKING:
    from .hook.sessions import Session

MAX_RECEIVED = 64  # functions whose code is kept while no copy of them is alive
_TO_TWIN = "._lookup.twin"
_FUNCTION_STATE = ("__code__", "__defaults__", "__kwdefaults__", "__dict__")


class _ReceivedLookup(Lookup):
    def new_session(self) -> Session:
        """Not before the first call: a recursive function is incomplete until it is all loaded."""
        backend = self.options.backend
        options = self.options if isinstance(backend, str) else id(backend), *self.options[1:]
        shared = _place_of((options, *_sketch(self.function, set())))
        if not shared:
            shared.append(super().new_session())
        return shared[0]


@functools.lru_cache(MAX_RECEIVED)
def _place_of(sketch: Hashable) -> list[Session]:
    return []


def _sketch(value: Any, seen: set[int]) -> Iterator[Hashable]:
    """What all copies of a function have in common, and what would take a version of its own.

    It only decides who shares. Closures of one factory over different functions must not, or they
    would use up one site's versions between them.
    """
    value = undecorated(value)
    cls = type(value)
    if cls is FunctionType and id(value) not in seen:
        seen.add(id(value))
        yield value.__code__
        for held in _held_by(value):
            yield from _sketch(held, seen)
    elif cls in (str, bool):
        yield value
    elif cls in (BuiltinFunctionType, ModuleType) or cls.__name__ == "ufunc":
        yield value.__name__
    elif cls.__name__ == "ndarray":
        yield value.dtype.char, value.ndim
    else:
        yield cls.__qualname__


def _held_by(function: FunctionType) -> list[Any]:
    cells = [cell for cell in function.__closure__ or () if cell != CellType()]
    held = [*(cell.cell_contents for cell in cells), *(function.__defaults__ or ())]
    names = function.__globals__
    if names is not getattr(sys.modules.get(function.__module__), "__dict__", None):
        held += [names.get(name) for name in function.__code__.co_names]  # they were copied too
    return held


def _received(target: Any, options: Options) -> Any:
    return replace_functions(target, lambda f: dispatcher_of(f, options, _ReceivedLookup))


def _named(module: str, qualified_name: str) -> Any:
    found = sys.modules.get(module)
    for name in qualified_name.split("."):
        found = getattr(found, name, None)
    return found


def _twin_of(lookup: Lookup) -> FunctionType:
    """A copy of the function as it is now, whose name leads to itself and not to the dispatcher."""
    function = lookup.function
    twin = lookup.twin = lookup.twin or FunctionType(
        function.__code__, function.__globals__, closure=function.__closure__
    )
    for name in (*functools.WRAPPER_ASSIGNMENTS, *_FUNCTION_STATE):
        value = getattr(function, name)
        setattr(twin, name, value + _TO_TWIN if name == "__qualname__" else value)
    return twin


def _from_twin(twin: FunctionType | None, module: str, name: str, options: Options) -> Any:
    """A twin that came by name is None in a process that has not made it yet."""
    if twin is None or _named(module, name + _TO_TWIN) is twin:
        return _named(module, name)
    twin.__qualname__ = name
    return _received(twin, options)


def _may_go_by_value(module: str) -> bool:
    """joblib, Ray and Spark each have a copy of cloudpickle, with a registry of its own."""
    picklers = [each for name, each in sys.modules.copy().items() if name.endswith("cloudpickle")]
    registries = [getattr(each, "list_registry_pickle_by_value", list) for each in picklers]
    packages = ["__main__", *(name for registry in registries for name in registry())]
    return any(f"{module}.".startswith(f"{package}.") for package in packages)


def _reduce_function(dispatcher: Any) -> Any:
    """`pickle` saves a function by name, and cloudpickle saves by value one that cannot be
    imported. Each is given a real function to choose for."""
    lookup, name = dispatcher._lookup, dispatcher.__qualname__
    attributes = {key: value for key, value in vars(dispatcher).items() if key != "__wrapped__"}
    if _named(dispatcher.__module__, name) is not dispatcher:
        return _received, (lookup.function, lookup.options), attributes
    if not _may_go_by_value(dispatcher.__module__):
        return name
    return _from_twin, (_twin_of(lookup), dispatcher.__module__, name, lookup.options), attributes


def _reduce_object(compiled: Any) -> Any:
    return _received, (compiled.__wrapped__, compiled.__call__.__func__._lookup.options)


copyreg.pickle(Dispatcher, _reduce_function)
copyreg.pickle(CompiledObject, _reduce_object)
