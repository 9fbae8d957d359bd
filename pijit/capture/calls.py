"""Calls: Python functions are inlined, classes make instances, and the rest go to their models."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Sequence
from types import BuiltinFunctionType, SimpleNamespace
from typing import Any

from ..guards import checks
from .breaks import Reason, Unsupported
from .context import Context, refuse
from .extensions import Extensible
from .inlining import Result, inline, python_function
from .iterators import storable
from .lookup import defines
from .models import FUNCTIONS, METHODS, apply_model, method_name, models
from .numpy import functions, host
from .numpy.originals import original
from .python import (  # noqa: F401 (they register their models)
    caches,
    classes,
    combinatorics,
    counters,
    dicts,
    dispatchers,
    errstates,
    getters,
    heaps,
    iterables,
    numbers,
    overloads,
    printing,
    randoms,
    records,
    standard,
)
from .symbols import (
    BoundMethod,
    Constant,
    Method,
    Object,
    Partial,
    Scalar,
    Symbol,
    Tuple,
    Variant,
    type_of,
)

# They take over an iterator that nothing else can refer to.
_WRAPPERS = (zip, enumerate, iter, list, tuple, set, dict, sum, min, max, any, all, sorted)


@Extensible
def call(
    context: Context, callee: Symbol, positional: Sequence[Symbol], keywords: dict[str, Symbol]
) -> Result:
    callee = context.inputs.resolve(callee)
    if isinstance(callee, BoundMethod):
        return call(context, callee.parts[0], [callee.parts[1], *positional], keywords)
    if isinstance(callee, Object) and id(callee.example) in FUNCTIONS and callee.source:
        context.inputs.guard(checks.is_same(callee.source, callee.example, callee.example.__name__))
        callee = Constant(callee.example, source=callee.source)
    if drawn := randoms.call(context, callee, positional, keywords):
        return drawn
    if dispatched := dispatchers.call(context, callee, positional, keywords):
        return dispatched
    if python_function(context, callee):
        return inline(context, callee, positional, keywords)
    if not keywords and (cached := caches.call(context, callee, positional)):
        return cached
    if not keywords and (got := getters.call(context, callee, positional)):
        return got
    if type_of(callee) is functools.partial:
        function, earlier, named = _unpack_partial(context, callee)
        return call(context, function, [*earlier, *positional], named | keywords)
    if isinstance(callee, Variant):
        raise context.undecided(callee)
    if not isinstance(callee, Constant | Method):
        if method := overloads.method(context, callee, "__call__"):
            return inline(context, method, [callee, *positional], keywords)
        raise Unsupported(Reason.CALL, _name_of(callee))
    if isinstance(callee, Constant) and _is_class_of_instances(callee.value):
        return classes.instantiate(context, callee, positional, keywords)
    if not (isinstance(callee, Constant) and any(callee.value is f for f in _WRAPPERS)):
        positional = [storable(context, argument) for argument in positional]
    arguments = [context.inputs.resolve(argument) for argument in positional]
    named = {k: context.inputs.resolve(storable(context, x)) for k, x in keywords.items()}
    context.consumed += [callee, *arguments, *named.values()]
    result = (
        _modelled(context, callee, arguments, named)
        or _traced(context, callee, arguments, named)
        or functions.call(context, callee, arguments, named)
    )
    if not result:
        raise Unsupported(Reason.CALL, _name_of(callee))
    return result


def _is_class_of_instances(value: Any) -> bool:
    is_users = (
        isinstance(value, type)
        and checks.can_change(value)
        and not value.__module__.startswith("numpy")
    )
    return id(value) not in FUNCTIONS and (is_users or value is SimpleNamespace)


def _modelled(
    context: Context,
    callee: Constant | Method,
    positional: list[Symbol],
    keywords: dict[str, Symbol],
) -> Result | None:
    if isinstance(callee, Method):
        receiver, name = callee.parts[0], method_name(callee)
        cls = (
            Scalar
            if isinstance(receiver, Scalar)
            else tuple
            if isinstance(receiver, Tuple)
            else type_of(receiver)
        )
        model = METHODS.get((cls or object, name))
        return model and apply_model(model, context, name, [receiver, *positional], keywords)
    model, mark = FUNCTIONS.get(id(callee.value)), context.builder.mark()
    if not host.is_pure_builtin(callee.value):
        return model and apply_model(model, context, callee.describe(), positional, keywords)
    if not model:
        return host.call(context, callee, positional, keywords)
    try:
        result: Result = apply_model(model, context, callee.describe(), positional, keywords)
    except Unsupported as problem:
        if problem.reason in (Reason.RAISES, Reason.UNSTABLE):
            raise
        context.builder.rewind(mark)
        with contextlib.suppress(Unsupported):
            return host.call(context, callee, positional, keywords)
        raise
    return result


def _traced(
    context: Context, callee: Symbol, positional: list[Symbol], keywords: dict[str, Symbol]
) -> Result | None:
    """A call of NumPy's own Python code, unless that has been refused."""
    if function := original(context, callee, positional, keywords):
        with contextlib.suppress(Unsupported):
            return inline(context, Constant(function), positional, keywords)
    return None


def _name_of(callee: Symbol) -> str:
    if isinstance(callee, Method):
        return f"the method {method_name(callee)}"
    if isinstance(callee, Object) and type(callee.example) is BuiltinFunctionType:
        return callee.example.__qualname__
    return str(callee.source or callee.describe())


def _make_partial(function: Any, arguments: Any, names: Any, *values: Any) -> Any:
    return functools.partial(function, *arguments, **dict(zip(names, values, strict=True)))


@models(functools.partial)
def _partial(context: Context, function: Symbol, /, *positional: Symbol, **named: Symbol) -> Symbol:
    cls = type_of(function)
    if not isinstance(function, Method) and (not cls or not defines(cls, "__call__")):
        raise refuse("partial", function)
    _refuse_placeholders(positional)
    names = Tuple.of(*map(Constant, named))
    return Partial(_make_partial, (function, Tuple.of(*positional), names, *named.values()))


def _refuse_placeholders(arguments: Sequence[Symbol]) -> None:
    for argument in arguments:
        if (
            getattr(type_of(argument), "__module__", "") == "functools"
            and type_of(argument) is not functools.partial
        ):
            raise refuse("partial", argument)


def _unpack_partial(
    context: Context, callee: Symbol
) -> tuple[Symbol, list[Symbol], dict[str, Symbol]]:
    if isinstance(callee, Partial):
        function, arguments, names, *values = callee.parts
        keys = [name.value for name in context.items(names) or () if isinstance(name, Constant)]
        named = dict(zip(keys, values, strict=True))
    else:
        function, arguments, mapping = (
            context.inputs.attribute(callee, part) for part in ("func", "args", "keywords")
        )
        named = dicts.entries(context, mapping)
    if (earlier := context.items(arguments)) is None:
        raise refuse("partial", arguments)
    _refuse_placeholders(earlier)
    return function, earlier, named
