"""The table that PIJIT_LOG=summary prints at exit: what was hot, and what became of it."""

from __future__ import annotations

import atexit
import os
from collections.abc import Iterable, Iterator
from types import CodeType
from typing import TYPE_CHECKING

from .backend import clock
from .backend.records import field, record
from .capture.breaks import Reason
from .logs import log

if TYPE_CHECKING:
    from .autojit.regions import Atlas, CodeRegion
    from .diagnostics import Entry
    from .hook.sessions import Session
    from .hook.sites import Site

_NOTABLE = 0.05  # of the whole time, for code that was never compiled
_MOST_NOTES = 8  # of one kind, under one row
_TITLES = ("where", "what", "state", "plain", "compiled", "compiling")

_start = clock.monotonic()
_process = os.getpid()
_sessions: list[Session] = []
_atlases: set[Atlas] = set()


def include_session(session: Session) -> None:
    session.journal = []
    _sessions.append(session)


def include_atlas(atlas: Atlas) -> None:
    _atlases.add(atlas)


@record
class _Row:
    code: CodeType
    loop_line: int | None
    region: CodeRegion | None = None
    sites: list[Site] = field(default_factory=list)
    entries: list[Entry] = field(default_factory=list)

    @property
    def compiled_seconds(self) -> float:
        return sum(site.program_time for site in self.sites) / 1e9

    @property
    def seconds(self) -> float:
        return self.compiled_seconds + (self.region.seconds if self.region else 0)

    def cells(self) -> tuple[str, ...]:
        name = self.code.co_qualname
        return (
            _position(self.code.co_filename, self.loop_line or self.code.co_firstlineno),
            f"loop in {name}" if self.loop_line else name,
            self._state(),
            _seconds(self.region.seconds) if self.region else "-",
            _seconds(self.compiled_seconds) if self.compiled_seconds else "-",
            _seconds(sum(entry.seconds for entry in self.entries)) if self.entries else "-",
        )

    def _state(self) -> str:
        if any(site.limits for site in self.sites):
            return "given up"
        if not any(entry.kernels for entry in self.entries) and not self.compiled_seconds:
            return "not compiled"
        return "partly compiled" if any(entry.breaks for entry in self.entries) else "compiled"

    def notes(self) -> Iterator[str]:
        stops = [stop for site in self.sites for stop in site.limits]
        stops += [stop for entry in self.entries for stop in entry.breaks]
        yield from _few(f"{_position(s.filename, s.lineno)}: {s.reason} ({s.hint})" for s in stops)
        guards = (entry.failed_guard for entry in self.entries if entry.failed_guard)
        yield from _few(f"compiled again, as it no longer held that {guard}" for guard in guards)
        hosts = (op for entry in self.entries for op in entry.host_ops)
        yield from _few(
            f"{_position(op.filename, op.lineno)}: {op.call} runs in NumPy" for op in hosts
        )
        if not stops and self._state() == "not compiled":
            yield self._why_not()

    def _why_not(self) -> str:
        region = self.region
        if self.entries or not region:
            return Reason.NO_GAIN.value[0]
        if region.refusal:
            return region.refusal
        if region.trap:
            return "it ended before its code was ready"
        if region.numeric_seconds < region.seconds / 2:
            return "it seems to work on text or containers (put @pijit on it to try all the same)"
        return "it did not run for long or often enough (put @pijit on it to compile it at once)"


def _position(filename: str, line: int) -> str:
    return f"{filename.removeprefix(os.path.join(os.getcwd(), ''))}:{line}"


def _seconds(seconds: float) -> str:
    return f"{seconds:.3f} s"


def _few(notes: Iterable[str]) -> list[str]:
    distinct = list(dict.fromkeys(notes))
    rest = len(distinct) - _MOST_NOTES
    return distinct[:_MOST_NOTES] + [f"and {rest} more"] * (rest > 0)


def _rows(seconds: float) -> list[_Row]:
    """A site belongs to the borrowed loop that it is in, or else to its function."""
    rows: dict[int, _Row] = {}  # by the address of the site that heads each, or of the region
    for region in (region for atlas in _atlases for region in atlas.regions()):
        left_plain = region.seconds if region.refusal else region.own_seconds
        if region.trap or left_plain >= _NOTABLE * seconds:
            line = region.span.line if region.is_loop else None
            rows[id(region.site or region)] = _Row(
                region.code, line, region, [region.site] if region.site else []
            )
    for session in _sessions:
        for site, entry in session.journal or ():
            head = site.record.head_of(site.borrowed_loop)
            row = rows.setdefault(id(head), _Row(site.record.flow.code, None))
            row.sites += [each for each in dict.fromkeys([head, site]) if each not in row.sites]
            row.entries.append(entry)
    return sorted(rows.values(), key=lambda row: -row.seconds)


def table() -> str:
    seconds = clock.monotonic() - _start
    rows = _rows(seconds)
    if not rows:
        return "\n".join([f"nothing of yours was hot in {_seconds(seconds)}", *_packages(seconds)])
    grid = [_TITLES, *(row.cells() for row in rows)]
    widths = [max(map(len, column)) for column in zip(*grid, strict=True)]
    lines = [f"what was hot in {_seconds(seconds)}"]
    for cells, row in zip(grid, [None, *rows], strict=True):
        aligned = zip(cells, "<<<>>>", widths, strict=True)
        lines.append("  ".join(f"{cell:{side}{width}}" for cell, side, width in aligned))
        lines += [f"    {note}" for note in (row.notes() if row else ())]
    return "\n".join([*lines, *_packages(seconds)])


def _packages(seconds: float) -> Iterator[str]:
    for name, spent in (item for atlas in _atlases for item in atlas.in_packages.items()):
        if spent >= _NOTABLE * seconds:
            hint = f"PIJIT_INCLUDE={name} looks for hot code there"
            yield f"{_seconds(spent)} went to the installed package {name} ({hint})"


@atexit.register
def _print() -> None:
    if os.getpid() == _process:
        log("summary", "%s", table())
