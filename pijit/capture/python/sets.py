"""Sets. One that is made of constants is held as a function that makes it again, so that it
iterates in the same order. Any other that changes is live."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from ...backend.ir.graph import Value
from ..breaks import MAX_UNROLLED
from ..context import Context, refuse
from ..inlining import Result, polyfill
from ..kinds import keys_of
from ..models import methods, models
from ..symbols import NONE, Constant, Holder, Key, Opaque, Set, Symbol, Tuple, integer, type_of
from . import constants, live, polyfills
from .dicts import is_hashable_data
from .iteration import known_items, members

SETS = (set, frozenset)
Recipe = Callable[[], set[Any]]


def _changed(recipe: Recipe, method: str, argument: Any) -> set[Any]:
    getattr(made := recipe(), method)(argument)
    return made


def _combined(combine: Callable[..., set[Any]], *recipes: Recipe) -> set[Any]:
    return combine(*(recipe() for recipe in recipes))


def _recipe(context: Context, symbol: Symbol) -> Recipe | None:
    if not isinstance(symbol, Set) or context.is_live(symbol):
        return None
    held = context.whole(symbol)
    assert isinstance(held, Constant)
    recipe: Recipe = held.value
    return recipe


def _of(context: Context, recipe: Recipe) -> Set:
    return context.make(Set(), {Key.WHOLE: Constant(recipe)})


def _remade(context: Context, holder: Holder, recipe: Recipe) -> Symbol:
    live.before_resizing(context, holder)
    context.state.hold(holder, Key.WHOLE, Constant(recipe))
    return NONE


def new(context: Context, items: Sequence[Symbol]) -> Set:
    if all(constants.is_known(context, item) for item in items):
        return _of(context, partial(set, [constants.key_of(context, item) for item in items]))
    if not all(is_hashable_data(context, item) for item in items):
        raise refuse("a set", *map(context.inputs.resolve, items))
    made = live.made_by(context, "set", Tuple.of(*items))
    return context.make(Set(), {Key.OBJECT: Opaque(made)})


def length(context: Context, container: Symbol) -> Value:
    known = members(context, container)
    return live.length(context, container) if known is None else integer(len(known)).value


def change(method: str, context: Context, container: Symbol, item: Symbol, /) -> Symbol:
    holder = context.holder(container)
    assert holder
    live.before_growing(context, holder, [integer(0)])
    recipe = _recipe(context, container)
    if recipe and constants.is_known(context, item) and len(recipe()) < MAX_UNROLLED:
        key = constants.key_of(context, item)
        if method != "remove" or key in recipe():
            return _remade(context, holder, partial(_changed, recipe, method, key))
    if not (is_hashable_data(context, item) or constants.is_known(context, item)):
        raise refuse("a set", context.inputs.resolve(item))
    context.inputs.history.kinds.note_symbol(keys_of(holder.site), item)
    live.become(context, holder)
    live.change(context, f"set.{method}", container, item)
    return NONE


for _method in ("add", "discard", "remove"):
    methods(_method, set)(partial(change, _method))


@methods("update", set)
def update(context: Context, container: Symbol, iterable: Symbol, /) -> Result:
    """A set or a dict would size the table at once, which no series of additions imitates."""
    iterable, recipe = context.inputs.resolve(iterable), _recipe(context, container)
    if recipe and isinstance(container, Set) and not context.loops_since(container):
        other = _recipe(context, iterable)
        if isinstance(iterable, Constant) and type(iterable.value) is frozenset:
            other = partial(_same, iterable.value)
        if other:
            return _remade(context, container, partial(_combined, _updated, recipe, other))
    if issubclass(type_of(iterable) or object, set | frozenset | dict):
        raise refuse("a set", iterable)
    return polyfill(context, polyfills.gather, container, iterable)


def _same(value: Any) -> Any:
    return value


def _updated(made: set[Any], other: set[Any]) -> set[Any]:
    made.update(other)
    return made


@models(set)
def _set(context: Context, iterable: Symbol | None = None, /) -> Result:
    if not iterable:
        return new(context, [])
    iterable = context.inputs.resolve(iterable)
    if (
        type_of(iterable) in (list, tuple, range)
        and (items := known_items(context, iterable)) is not None
    ):
        return new(context, items)
    return polyfill(context, polyfills.set_of, iterable)


def combine(context: Context, function: Callable[..., Any], left: Symbol, right: Symbol) -> Symbol:
    """An operator on two sets of constants."""
    one, other = _recipe(context, left), _recipe(context, right)
    if not (one and other):
        raise refuse("an operator", left, right)
    result = function(one(), other())
    return (
        context.inputs.own(result)
        if type(result) is bool
        else _of(context, partial(_combined, function, one, other))
    )
