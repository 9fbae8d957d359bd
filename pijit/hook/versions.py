"""Versions: guards, a program, and the way on from each of its exits."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

from .. import diagnostics, logs
from ..backend import runtime
from ..backend.exits import Cause, Program, Settings
from ..backend.records import field, record
from ..backend.targets.llvm.loading import recall
from ..guards.table import GuardTable
from .exits import Exits

if TYPE_CHECKING:
    from ..backend.outline import HostOp, Receipt
    from ..capture.breaks import Break
    from ..capture.history import Fact, Variation
    from ..guards.checks import Guard
    from ..guards.rechecks import Rechecks
    from ..guards.sources import Source
    from .sites import Site
    from .snapshots import Plan, Snapshot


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


@record
class Premises:
    """What a capture has assumed, and what it has learnt."""

    guards: list[Guard]
    facts: list[Fact]
    variation: Variation
    calling_loops: frozenset[int]  # of the site's code, afterwards


@record
class Terms:
    """What a program is compiled for."""

    errors_raise: bool
    refuted: frozenset[Cause]
    keeps_gil: bool

    def settings(self, exits: Exits, entry: diagnostics.Entry) -> Settings:
        runtime.set_thread_count(entry.environment.thread_count)
        return Settings(
            exits.site.record.session.options.exact,
            self.errors_raise,
            self.refuted,
            entry.verifies,
            exits,
            exits.refute,
            logs.report_difference if entry.environment.compares else None,
            self.keeps_gil,
            exits.site.record.session.hurries,
        )


@record
class Linkage:
    """How a program is entered and left."""

    terms: Terms | None  # None: it leaves at once, by its entry
    receipt: Receipt | None  # if it is in the disk cache
    inputs: list[Source]
    rechecks: Rechecks | None
    snapshots: dict[int, Snapshot]  # by the number of the exit
    owes_writes: bool
    defers_writes: bool


@record
class Compilation:
    """All that a version is made from besides machine code. It can be stored."""

    premises: Premises
    linkage: Linkage | None = None  # None: the code runs plainly
    breaks: list[Break] = field(default_factory=list)
    host_ops: list[HostOp] = field(default_factory=list)
    limit: Break | None = None  # why it runs plainly, unless there is nothing to gain
    pays_when_frequent: bool = False
    may_lose: bool = False  # whether it could be slower than plain code


def plain_version(guards: list[Guard]) -> Version:
    table = GuardTable(guards, [])
    return Version(table.run, None, 0, None, (), {}, None, False, table)


ALWAYS_PLAIN = plain_version([])


def link(compilation: Compilation, exits: Exits, program: Program | None) -> Version:
    guards, linkage = compilation.premises.guards, compilation.linkage
    if not linkage:
        return plain_version(guards)
    inputs, rechecks, snapshots = linkage.inputs, linkage.rechecks, linkage.snapshots
    needed = dict.fromkeys(source for snapshot in snapshots.values() for source in snapshot.sources)
    needed |= dict.fromkeys(rechecks.needed([*inputs, *needed]) if rechecks else ())
    for source in inputs:
        needed.pop(source, None)
    exits.loaded, exits.snapshots = [*inputs, *needed], snapshots
    table = exits.table = GuardTable(guards, exits.loaded)
    exits.owes_writes = linkage.owes_writes
    positions = {source: position for position, source in enumerate(exits.loaded)}
    plans = tuple(
        snapshots[number].plan(positions) if number in snapshots else None
        for number in range(max(snapshots, default=0) + 1)
    )
    again = rechecks.table(exits.loaded).run if rechecks else None
    ways_out = plans, exits.routes, exits.leave, linkage.defers_writes
    return Version(table.run, program or _stay, len(inputs), again, *ways_out, table)


def load(site: Site, compilation: Compilation, entry: diagnostics.Entry) -> Version | None:
    """Of what another process has compiled. None if its machine code has left the cache."""
    exits, linkage, compiled = Exits(site), compilation.linkage, None
    if linkage and linkage.terms:
        assert linkage.receipt
        settings = linkage.terms.settings(exits, entry)
        if not (compiled := recall.recall(linkage.receipt, settings, entry.observe)):
            return None
    entry.loaded(compilation)
    if compiled:
        entry.compiled(compiled.outline)
    return link(compilation, exits, compiled.program if compiled else None)


def _stay() -> tuple[int, int]:
    """The program of a graph that does not pay."""
    return 0, 0
