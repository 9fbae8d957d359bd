"""Which calls of other people's Python code are inlined: NumPy's, SciPy's, the standard library's,
and those of other installed packages.

Such a call is inlined on trial. If it turns out to have a break, the capture starts again, and the
call is what it would be if it were written in C: a host operation, a call-out or a break. A path
that ends in an exception or a warning does not count, as long as another returns.
"""

from __future__ import annotations

import warnings
from collections.abc import Hashable, Sequence
from itertools import takewhile
from types import CodeType

from ..backend.ir.graph import next_serial
from ..packages import OWN_FILES, is_foreign, is_library
from .breaks import Reason, Retrace, Unsupported
from .context import Context
from .flow import Flow
from .history import Trial
from .state import Frame, State
from .symbols import Constant, Polyfill, Unread

_MOST_BYTES = 24_000  # of library bytecode that one call may bring in, with all that it calls
_LONGEST = 2500  # bytes of one function. Longer ones are drivers of compiled code, as a rule.


def on_trial(frames: Sequence[Frame]) -> list[int]:
    """The depths of the frames of library code that have been inlined."""
    return [
        depth
        for depth, frame in enumerate(frames)
        if depth and not isinstance(frame.function, Polyfill) and is_library(frame.flow.code)
    ]


def _verdicts(callers: Sequence[Frame], code: CodeType) -> tuple[set[Hashable], Hashable]:
    """Where a call's refusal is kept, for all the sites of a session, and under what key."""
    caller = next(frame for frame in reversed(callers) if frame.is_users)
    return caller.flow.refused_calls, (caller.index, code)


def admits(context: Context, code: CodeType) -> bool:
    """Whether a call from the present instruction may be inlined. It is charged to the trial."""
    frames, history = context.state.frames, context.inputs.history
    refused, key = _verdicts(frames, code)
    if key in refused or code in history.refused_generators:
        return False
    if not is_library(code):
        return True
    if len(code.co_code) > _LONGEST or code.co_filename.startswith(OWN_FILES):
        return False
    if not on_trial(frames):
        history.trial = Trial(next_serial())
    history.trial.size += len(code.co_code)
    return history.trial.size <= _MOST_BYTES


def is_rare(context: Context, state: State, problem: Unsupported) -> bool:
    """Whether library code has stopped on its way to warn, or at a key that it is about to add to
    its cache. A guard notices when it has, as for a logger's levels."""
    if len(state.callers) not in on_trial(state.frames):
        return False
    if problem.reason is Reason.RAISES and _looks_into_cache(state.frame):
        context.inputs.history.trial.fills_cache = True
        return True
    return any(
        (isinstance(x, Unread) and x.example is warnings.warn)
        or (isinstance(x, Constant) and x.value is warnings.warn)
        for x in state.frame.stack
    )


def _looks_into_cache(frame: Frame) -> bool:
    """Whether it reads an item of a dict from outside, in a `try` whose handler assigns one."""
    instruction, flow = frame.instruction, frame.flow
    if not (instruction.starts_with("GET_ITEM") and instruction.handler):
        return False
    handlers = (each for index, each in enumerate(flow.instructions) if index not in flow.depths)
    is_outside = type(getattr(frame.stack[-2], "example", None)) is dict
    return is_outside and any(each.starts_with("SET_ITEM") for each in handlers)


def refuse_calls(context: Context, frames: Sequence[Frame]) -> None:
    """At a break in these frames, start again without the calls that must have none.

    A library's must have none even in what it calls back. Another package's may be a decorator's
    wrapper, around a function of the user's that has breaks.
    """
    home, depths = frames[0].flow.code.co_filename, on_trial(frames)[:1]
    inner = (d for d in range(len(frames) - 1, 0, -1) if not is_library(frames[d].flow.code))
    depths += takewhile(lambda depth: is_foreign(frames[depth].flow.code, home), inner)
    if [depth for depth in depths if _refuse(context, frames[:depth], frames[depth].flow)]:
        raise Retrace


def refuse_if_endless(context: Context, caller: State, callee: Frame) -> None:
    """Of a call from which no path returns. Its caller may well catch what it raises."""
    is_outermost = on_trial([*caller.frames, callee]) == [len(caller.frames)]
    is_passing = context.inputs.history.trial.fills_cache
    if is_outermost and not is_passing and _refuse(context, caller.frames, callee.flow):
        raise Retrace


def _refuse(context: Context, callers: Sequence[Frame], flow: Flow) -> bool:
    """Gives whether that is news. What asks a generator for an item need not be what made it."""
    refused, key = _verdicts(callers, flow.code)
    if flow.is_generator:
        refused, key = context.inputs.history.refused_generators, flow.code
    is_news = key not in refused
    refused.add(key)
    return is_news
