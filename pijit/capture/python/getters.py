"""`operator.attrgetter` and `operator.itemgetter`, with one name or key."""

from __future__ import annotations

import operator
from collections.abc import Sequence

from ...guards import sources
from ..context import Context, refuse
from ..inlining import Result
from ..models import models
from ..symbols import Compound, Constant, Object, Symbol
from . import attributes, constants, subscripts


class Getter(Compound):
    """Its part is the name or the key."""


@models(operator.attrgetter)
def _attrgetter(context: Context, name: Symbol, /) -> Symbol:
    return Getter(operator.attrgetter, (Constant(constants.name_of(context, name)),))


@models(operator.itemgetter)
def _itemgetter(context: Context, key: Symbol, /) -> Symbol:
    return Getter(operator.itemgetter, (key,))


def call(context: Context, callee: Symbol, positional: Sequence[Symbol]) -> Result | None:
    """None if the callee is no getter."""
    cls = type(callee.example) if isinstance(callee, Object) else None
    if isinstance(callee, Object) and cls in (operator.attrgetter, operator.itemgetter):
        assert cls and callee.source
        made = context.inputs.read(
            sources.Result(callee.source, "__reduce__"), callee.example.__reduce__()
        )
        callee = Getter(cls, tuple(context.items((context.items(made) or [made])[-1]) or ()))
    if not isinstance(callee, Getter):
        return None
    if len(positional) != 1 or len(callee.parts) != 1:
        raise refuse("a getter", *callee.parts)
    subject, key = context.inputs.resolve(positional[0]), context.inputs.resolve(callee.parts[0])
    context.consumed += [subject, key]
    if callee.build is operator.itemgetter:
        return subscripts.get_item(context, subject, key)
    if "." in (name := constants.name_of(context, key)):
        raise refuse("a dotted name", subject)
    return attributes.load(context, subject, name)
