"""`print` in a native loop. It is a graph break, but one that needs no exit: leaving the loop would
mean compiling all of it once more, to be entered from the line after."""

from __future__ import annotations

import functools
import sys
import types

from ...guards import checks, sources
from ..breaks import Break, Reason, Unsupported
from ..context import Context
from ..lookup import find
from ..models import models
from ..symbols import NONE, Array, Scalar, Symbol, Text, Tuple, is_none, type_of
from . import constants, live


def _is_plain(context: Context, symbol: Symbol) -> bool:
    """Whether showing it runs none of the user's code."""
    if isinstance(symbol, Tuple):
        return symbol.is_plain and all(_is_plain(context, x) for x in context.items(symbol) or ())
    return is_none(symbol) or isinstance(symbol, Scalar | Array | Text) or type_of(symbol) is str


def _in_python() -> Unsupported:
    return Unsupported(Reason.CALL, "print")


@models(print)
def _print(context: Context, /, *values: Symbol, **options: Symbol) -> Symbol:
    stream = type(sys.stdout)
    # A stream written in Python could look at attributes whose writes are still owed.
    is_direct = type(find(stream, "write")) is types.MethodDescriptorType and checks.has_version(
        stream
    )
    if not (
        context.open_loops
        and is_direct
        and all(constants.is_known(context, x) for x in options.values())
    ):
        raise _in_python()
    if not all(_is_plain(context, value) for value in values):
        raise _in_python()
    context.inputs.guard(checks.has_type(sources.Attribute(sources.Literal(sys), "stdout"), stream))
    named = {name: constants.value_of(context, option, name) for name, option in options.items()}
    live.perform(context, functools.partial(print, **named), *values)
    reported = Break.of(_in_python(), *context.state.users_frame.location[:2])
    context.breaks.append((context.builder.region.nodes[-1], reported))
    return NONE
