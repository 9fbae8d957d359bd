"""Compiles a capture into a version: guards, a program, and the way on from each of its exits."""

from __future__ import annotations

from collections.abc import Callable
from types import BuiltinFunctionType, ModuleType
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from .. import diagnostics, logs
from ..backend import runtime
from ..backend.compiler import compile_or_recall
from ..backend.errors import Declined
from ..backend.exits import Cause, Program, Settings
from ..backend.passes.worth import pays_to_compile, saves_in_each_call
from ..capture.breaks import Reason, Unsupported
from ..capture.graphs import Capture
from ..capture.snapshots import Plan
from ..guards.checks import Guard
from ..guards.sources import Builtins, Code, Globals, Namespace, Step
from ..guards.table import GuardTable
from .exits import Exits

if TYPE_CHECKING:
    from .sites import Site


class Version(NamedTuple):
    """`dispatch.c` reads the fields by position."""

    table: Callable[..., Any]
    program: Program | None  # None: run plainly
    input_count: int
    rechecks: Callable[..., Any] | None  # if it polls or calls out
    plans: tuple[Plan | None, ...]  # by the number of the exit
    routes: dict[int, list[Any]]  # by the outcome
    leave: Callable[..., Any] | None
    holds_collector: bool
    guards: GuardTable


def plain_version(guards: GuardTable) -> Version:
    return Version(guards.run, None, 0, None, (), {}, None, False, guards)


ALWAYS_PLAIN = plain_version(GuardTable([], []))


def pays_when_frequent(site: Site, captured: Capture) -> bool:
    """Whether it is a whole call with no loop, which gains a little each time."""
    return site.index is None and not captured.breaks() and saves_in_each_call(captured.graph)


def _is_on_data(guard: Guard) -> bool:
    """Plain code is right whatever holds. So it is tested only for what may yet make it worth
    compiling: not for how errors are handled, nor for the modules and C functions that it names."""
    code, _, subject, _ = guard.step or Step(0)
    is_in_c = code == Code.IS and type(subject) in (BuiltinFunctionType, np.ufunc)
    is_named = isinstance(guard.source.parent, Builtins | Globals | Namespace)
    is_module = code == Code.HAS_TYPE and subject is ModuleType
    return code != Code.FLOAT_POLICY and not (is_named and (is_in_c or is_module))


def build_version(site: Site, captured: Capture, journal: diagnostics.Entry) -> Version:
    runtime.set_thread_count(journal.environment.thread_count)
    exits = Exits(site)
    is_callback = site.is_frequent and pays_when_frequent(site, captured)
    if is_callback or pays_to_compile(captured.graph, captured.interpreted):
        options, refuted = site.record.session.options, frozenset(site.record.refuted)
        refuted |= {Cause.FINITE} if captured.has_special_values else set()
        settings = Settings(
            options.exact,
            captured.errors_raise,
            refuted,
            journal.verifies,
            exits,
            exits.refute,
            logs.report_difference if journal.environment.compares else None,
            captured.keeps_gil,
        )
        recalls = not (site.record.session.is_explained or journal.shows_stages)
        try:
            compiled = compile_or_recall(
                captured.graph, options.target, settings, journal.observe, recalls
            )
        except Declined as refusal:
            site.give_up(Unsupported(Reason.DECLINED, str(refusal)))
            return plain_version(GuardTable(captured.guards, []))
        journal.compiled(compiled.outline)
        program, numbers = compiled.program, compiled.outline.exits
        inputs, rechecks = captured.inputs, captured.rechecks
    elif any(exit.reported for exit in captured.exits()):
        program, numbers, inputs, rechecks = _stay, frozenset({0}), [], None
        _stop_at_breaks(captured)
    else:
        return plain_version(GuardTable(list(filter(_is_on_data, captured.guards)), []))
    exits.snapshots = {number: captured.snapshots[number] for number in numbers}
    needed = dict.fromkeys(s for snapshot in exits.snapshots.values() for s in snapshot.sources)
    needed |= dict.fromkeys(rechecks.needed([*inputs, *needed]) if rechecks else ())
    for source in inputs:
        needed.pop(source, None)
    exits.loaded = [*inputs, *needed]
    table = exits.table = GuardTable(captured.guards, exits.loaded)
    exits.owes_writes = captured.owes_writes
    again = rechecks.table(exits.loaded).run if rechecks else None
    positions = {source: position for position, source in enumerate(exits.loaded)}
    plans = tuple(
        snapshot.plan(positions) if number in numbers else None
        for number, snapshot in enumerate(captured.snapshots)
    )
    ways_out = plans, exits.routes, exits.leave
    return Version(table.run, program, len(inputs), again, *ways_out, captured.defers_writes, table)


def _stay() -> tuple[int, int]:
    """The program of a graph that does not pay: it leaves at once, by its entry."""
    return 0, 0


def _stop_at_breaks(captured: Capture) -> None:
    """Let CPython run from the entry to just past the breaks. The hook catches inlined callees."""
    entry = captured.snapshots[0]
    for exit in (exit for exit in captured.exits() if exit.reported):
        entry.stops += exit.stops if len(exit.frames) == 1 else (exit.frames[0][1] + 1,)
        entry.watches_callees |= exit.watches_callees or len(exit.frames) > 1
