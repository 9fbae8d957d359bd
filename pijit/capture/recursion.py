"""Recursion is inlined only if all of it is. Otherwise each call is compiled by itself.

Where the capture decides how deep it goes, that is likely to end. Under a branch that only the run
decides it is not, and so little is spent on finding out.
"""

from __future__ import annotations

from collections.abc import Hashable

from .breaks import MAX_INLINE_DEPTH, MAX_NODES, MAX_RECURSIVE_CALLS, Reason, Retrace, Unsupported
from .context import Context, Progress
from .state import Frame
from .symbols import Array, Scalar, Symbol, Tuple, Unread, literal

_LONG_LEVEL = 250  # instructions, beside which a call from Python costs little
_MOST_ON_TRIAL = 1500  # instructions, at all levels


def admit(context: Context, callee: Frame) -> None:
    """Raise unless this call is to be inlined."""
    flow, frames, name = callee.flow, context.state.frames, callee.flow.code.co_qualname
    levels = [frame for frame in frames if frame.flow is flow and frame.is_users]
    is_too_deep = len(frames) > MAX_INLINE_DEPTH
    if flow.stands_alone or (flow.is_too_recursive if levels else is_too_deep):
        raise Unsupported(Reason.RECURSION, name)
    now = context.progress()
    if not levels:
        context.entered[flow] = now
        return
    start = context.entered.get(flow, Progress())
    calls = now.recursive_calls - start.recursive_calls
    steps = now.instructions - start.instructions
    is_long = steps > _LONG_LEVEL * (calls + 1)
    is_hopeless = now.branches > start.branches and (
        is_long or steps > _MOST_ON_TRIAL or not _counts(levels[-1], callee)
    )
    is_nearly_full = context.builder.node_count > MAX_NODES * 2 // 3
    if not (
        is_hopeless or is_too_deep or is_nearly_full or now.recursive_calls >= MAX_RECURSIVE_CALLS
    ):
        context.recursive_calls += 1
        return
    flow.is_too_recursive = True
    flow.stands_alone = is_long or now.loops > start.loops
    if calls or (flow.stands_alone and levels[0] is not frames[0]):
        raise Retrace
    raise Unsupported(Reason.RECURSION, name)


def _counts(caller: Frame, callee: Frame) -> bool:
    """Whether an argument has a known measure, such as a depth, that differs from the caller's."""
    count = callee.flow.argument_count
    pairs = zip(map(_measure, caller.slots[:count]), map(_measure, callee.slots), strict=False)
    return any(new is not None and new != old for old, new in pairs)


def _measure(symbol: Symbol) -> Hashable:
    if isinstance(symbol, Unread) and type(symbol.example) in (int, bool):
        symbol = literal(symbol.example)
    if isinstance(symbol, Scalar):
        return symbol.value.known
    if isinstance(symbol, Array):
        sizes = tuple(size.known for size in symbol.shape)
        return None if None in sizes else sizes
    return len(symbol.parts) if isinstance(symbol, Tuple) else None
