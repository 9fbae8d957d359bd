"""`np.errstate`. Compiled code never enters one: each operation knows what is in force for it, and
an exit from inside the block enters it for real."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..breaks import Reason, Unsupported
from ..context import Context
from ..models import methods, models
from ..symbols import NONE, THREAD, UNWRITTEN, Errstate, Key, Symbol, Tuple
from . import constants

_ERRORS = ("divide", "over", "under", "invalid")
_ACTIONS = ("ignore", "warn", "raise", "call", "print", "log")


@models(np.errstate)
def _errstate(context: Context, /, **named: Symbol) -> Symbol:
    given: dict[str, Any] = {
        name: constants.value_of(context, x, "errstate") for name, x in named.items()
    }
    if not given.keys() <= {"all", *_ERRORS} or any(a not in _ACTIONS for a in given.values()):
        raise Unsupported(Reason.ARGUMENTS, "errstate")
    actions = ((error, given.get(error, given.get("all"))) for error in _ERRORS)
    return context.make(Errstate(tuple((error, action) for error, action in actions if action)), {})


def _entered(context: Context) -> tuple[Symbol, ...]:
    held = context.state.held(THREAD, Key.WHOLE)
    if held is not UNWRITTEN and not isinstance(held, Tuple):
        raise context.undecided(held)
    return held.parts if isinstance(held, Tuple) else ()


@methods("__enter__", np.errstate)
def _enter(context: Context, block: Errstate, /) -> Symbol:
    if context.state.heap[block]:
        raise Unsupported(Reason.RAISES, "an errstate is entered twice")
    context.inputs.has_special_values |= any(action == "ignore" for _, action in block.settings)
    context.state.hold(block, Key.WHOLE, NONE)
    context.state.hold(THREAD, Key.WHOLE, Tuple.of(*_entered(context), block))
    return NONE


@methods("__exit__", np.errstate)
def _exit(context: Context, block: Errstate, /, *exception: Symbol) -> Symbol:
    entered = _entered(context)
    if entered[-1:] != (block,):
        raise Unsupported(Reason.CALL, "errstate")
    context.state.fill(THREAD, {Key.WHOLE: Tuple.of(*entered[:-1])} if entered[1:] else {})
    return NONE


@models(np.errstate.__exit__)
def _exit_for_real(context: Context, /, *operands: Symbol) -> Symbol:
    """Of a block that CPython has entered."""
    raise Unsupported(Reason.AFTERMATH)
