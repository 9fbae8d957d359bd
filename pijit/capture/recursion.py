"""Recursion is inlined only if all of it is. Otherwise each call is compiled by itself.

Where the capture decides how deep it goes, that is likely to end. Under a branch that only the run
decides it is not, and so little is spent on finding out.
"""

from __future__ import annotations

from collections.abc import Hashable

from .breaks import MAX_INLINE_DEPTH, MAX_NODES, MAX_RECURSIVE_CALLS, Reason, Retrace, Unsupported
from .context import Context, Progress
from .flow import Flow
from .state import Frame
from .symbols import Array, Scalar, Symbol, Tuple, Unread, literal

_LONG_LEVEL = 250  # instructions, beside which a call from Python costs little
_MOST_ON_TRIAL = 1500  # instructions, at all levels
_MOST_IN_A_CHAIN = 5000  # likewise, where the calls do not multiply


def admit(context: Context, callee: Frame) -> None:
    """Raise unless this call is to be inlined."""
    flow, frames = callee.flow, context.state.frames
    levels = [frame for frame in frames if frame.flow is flow and frame.is_users]
    is_too_deep = len(frames) > MAX_INLINE_DEPTH
    if flow.stands_alone or (flow.is_too_recursive if levels else is_too_deep):
        raise _refusal(context, flow)
    now = context.progress()
    if not levels:
        context.entered[flow] = now
        return
    start = context.entered.get(flow, Progress())
    calls = now.recursive_calls - start.recursive_calls
    steps = now.instructions - start.instructions
    is_long = steps > _LONG_LEVEL * (calls + 1) or now.traced_loops > start.traced_loops
    is_chain = now.loops == start.loops and _calls_itself_once(flow)
    is_dear = steps > _MOST_IN_A_CHAIN if is_chain else is_long or steps > _MOST_ON_TRIAL
    is_hopeless = now.branches > start.branches and (is_dear or not _counts(levels[-1], callee))
    is_nearly_full = context.builder.node_count > MAX_NODES * 2 // 3
    if not (
        is_hopeless or is_too_deep or is_nearly_full or now.recursive_calls >= MAX_RECURSIVE_CALLS
    ):
        context.recursive_calls += 1
        return
    flow.is_too_recursive = True
    flow.stands_alone = is_long
    if calls or (flow.stands_alone and levels[0] is not frames[0]):
        raise Retrace
    raise _refusal(context, flow)


def _refusal(context: Context, callee: Flow) -> Exception:
    """A function that calls itself is about to be given other sizes and other integers."""
    if callee is context.state.frames[0].flow and context.inputs.generality.expect_changes():
        return Retrace()
    return Unsupported(Reason.RECURSION, callee.code.co_qualname)


def _calls_itself_once(flow: Flow) -> bool:
    steps = (step for instruction in flow.instructions for step in instruction.steps)
    names = (key for name, key in steps if name in ("LOAD_GLOBAL", "LOAD_ATTR"))
    return sum(name == flow.code.co_name for name in names) == 1


def _counts(caller: Frame, callee: Frame) -> bool:
    """Whether an argument has a known measure, such as a depth, that differs from the caller's."""
    count = callee.flow.argument_count
    pairs = zip(map(_measure, caller.slots[:count]), map(_measure, callee.slots), strict=False)
    return any(new is not None and new != old for old, new in pairs)


def _measure(symbol: Symbol) -> Hashable:
    if isinstance(symbol, Unread) and type(symbol.example) in (int, bool):
        symbol = literal(symbol.example)
    if isinstance(symbol, Scalar):
        known: Hashable = symbol.value.known
        return known
    if isinstance(symbol, Array):
        sizes = tuple(size.known for size in symbol.shape)
        return None if None in sizes else sizes
    return len(symbol.parts) if isinstance(symbol, Tuple) else None
