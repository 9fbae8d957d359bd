"""A site's shelf: the versions that other processes have compiled for it, in the disk cache.

An entry has three sections, each read only if the one before it fits: the site's own code; the
guards, with what the capture learnt; and the rest.
"""

from __future__ import annotations

import functools
import marshal
import os
from collections.abc import Callable, Iterator, Sequence
from types import CodeType
from typing import TYPE_CHECKING, Any, NamedTuple

from ..backend import cache
from ..backend.fingerprint import fingerprint
from ..backend.records import replace
from ..backend.targets.llvm.loading import recall
from ..guards.checks import Guard
from ..guards.sources import Source
from ..guards.table import GuardTable
from ..options import Environment
from .forms import Reader, Writer
from .names import Outdated, Unnamed

if TYPE_CHECKING:
    from ..hook.sites import Site
    from ..hook.versions import Compilation, Premises

_PACKAGE = os.path.dirname(os.path.dirname(__file__))
_MOST_ENTRIES = 16  # of one site; the oldest go first

# A process leaves its own entries to others. It has the tracer anyway, and `reset` is to forget.
_written: set[bytes] = set()


class Stage(NamedTuple):
    """How far a site had come. The last bits of a result may depend on the version that gives it,
    so a site goes through the same versions whether it compiles them or finds them."""

    number: int  # of earlier compilations
    is_frequent: bool
    refuted: frozenset[int]
    calling_loops: frozenset[int]


def encode(site: Site, activation: Sequence[Any], compilation: Compilation) -> bytes | None:
    """None if it refers to something that no other process could find."""
    writer = Writer(activation[0].__globals__)
    try:
        for section in (site.record.flow.code, compilation.premises, compilation):
            writer.write(section)
    except Unnamed:
        return None
    return writer.data


class Candidate:
    """An entry that has been read as far as its guards. Raises `Outdated`."""

    def __init__(self, site: Site, activation: Sequence[Any], data: bytes) -> None:
        code = site.record.flow.code
        self._reader = Reader(data, activation[0].__globals__, site.record.session.flow_of)
        self._reader.prefer([code])
        if self._reader.read() is not code:
            raise Outdated(code.co_qualname)
        self.premises: Premises = self._reader.read()
        if not all(fact.holds for fact in self.premises.facts):
            raise Outdated(code.co_qualname)
        self._on_code = [guard.source for guard in self.premises.guards if _is_on_code(guard)]
        self.table = GuardTable(self.premises.guards, self._on_code)

    def compilation(self, activation: Sequence[Any]) -> Compilation:
        """Once its guards hold. They are given the very code that they have found, since comparing
        copies is slow."""
        if (codes := self.table.run(*activation)) is None:
            raise Outdated("the guards")
        self._reader.prefer(codes)
        live = dict(zip(self._on_code, codes, strict=True))
        compilation: Compilation = self._reader.read()
        if (linkage := compilation.linkage) and (rechecks := linkage.rechecks):
            linkage.rechecks = rechecks._replace(guards=_with_code(rechecks.guards, live))
        guards = _with_code(self.premises.guards, live)
        return replace(compilation, premises=replace(self.premises, guards=guards))


def _with_code(guards: list[Guard], live: dict[Source, CodeType]) -> list[Guard]:
    return [
        guard._replace(step=guard.step._replace(object=live[guard.source]))
        if guard.step and _is_on_code(guard)
        else guard
        for guard in guards
    ]


def _is_on_code(guard: Guard) -> bool:
    return guard.step is not None and type(guard.step.object) is CodeType


class Shelf:
    def __init__(self, site: Site) -> None:
        self._site = site
        self._listed: dict[bytes, list[tuple[Stage, bytes]]] = {}  # by the key of the list
        self._read: dict[bytes, Candidate | None] = {}  # None: it is of no more use

    def entries(self) -> list[tuple[Stage, bytes]]:
        if (own_key := self._key()) not in self._listed:
            self._listed[own_key] = _listed_under(own_key)
        return self._listed[own_key]

    def candidates(
        self, activation: Sequence[Any], fits: Callable[[Stage], bool]
    ) -> Iterator[tuple[Stage, Candidate]]:
        """Those whose guards hold, the latest first. None is given twice."""
        for stage, key in self.entries():
            if key in _written or not fits(stage):
                continue
            if key not in self._read:
                self._read[key] = self._candidate(activation, cache.fetch(key))
            if (candidate := self._read[key]) and not candidate.table.failure(activation):
                self._read[key] = None
                yield stage, candidate

    def expect(self, data: bytes) -> None:
        """The helper has put this there, perhaps not for the first time."""
        self._listed = {}
        self._read.pop(key := self._key_of(data), None)
        _written.discard(key)

    def _key_of(self, data: bytes) -> bytes:
        return cache.key_of(self._key().hex(), data.decode("latin-1"))

    def _candidate(self, activation: Sequence[Any], data: bytes | None) -> Candidate | None:
        try:
            return Candidate(self._site, activation, data) if data else None
        except Outdated:
            return None

    def put(self, stage: Stage, data: bytes) -> None:
        own_key = self._key()
        _written.add(key := self._key_of(data))
        cache.store(key, data)
        listed = dict.fromkeys([(stage, key), *_listed_under(own_key)])
        rows = [(tuple(stage), key) for stage, key in listed][:_MOST_ENTRIES]
        cache.store(own_key, marshal.dumps(rows))

    def _key(self) -> bytes:
        site, code = self._site, self._site.record.flow.code
        place = code.co_filename, code.co_qualname, code.co_code, site.index, site.borrowed_loop
        options = site.record.session.options
        choices = place, options, Environment.read().thread_count, options.exact and fingerprint()
        return cache.key_of(recall.surroundings(), _own_sources(), ascii(choices))


def _listed_under(key: bytes) -> list[tuple[Stage, bytes]]:
    rows = marshal.loads(data) if (data := cache.fetch(key)) else []
    return [(Stage(*stage), entry_key) for stage, entry_key in rows]


@functools.cache
def _own_sources() -> str:
    return repr([cache.stamps(_PACKAGE), cache.stamps(os.path.join(_PACKAGE, "guards"))])
