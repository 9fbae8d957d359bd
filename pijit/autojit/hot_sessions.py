"""The session of whole-program mode: it gives hot places their sites."""

from __future__ import annotations

import math
from collections.abc import Callable
from types import FunctionType
from typing import Any

from ..capture.flow import Flow
from ..faults import containing_faults
from ..hook import _hook, locks
from ..hook.offsets import ending_of, offsets_of
from ..hook.sessions import Record, Session, Stops
from ..hook.sites import Site
from ..options import Options
from .hindsight import Hindsight
from .hot_sites import HotSite, Loan
from .places import Place
from .worker import Worker

_CREDIT = 9000


class HotSession(Session):
    def __init__(
        self, options: Options, worker: Worker, hindsight: Hindsight, on_change: Callable[[], None]
    ) -> None:
        """`on_change` is called when a site begins or ceases to want its trap."""
        super().__init__(options)
        self.worker, self.hindsight, self.on_change = worker, hindsight, on_change
        self.watches_callees = False  # one that is hot gets its own trap
        self.credit: float = _CREDIT  # instructions that a site may trace before it has earned any
        self.leaving: HotSite | None = None  # whose loop is being left for a rest

    def new_record(self, flow: Flow) -> Record:
        return HotRecord(self, flow)

    def new_site(self, record: Record, index: int | None) -> Site:
        return HotSite(record, index, self)

    def program_seconds(self) -> float:
        records = list(self.records.values())
        return sum(site.program_time for each in records for site in each.sites_in(None)) / 1e9

    def adopt(self, place: Place) -> None:
        """Give a hot place its site, which compiles when control next comes by."""
        place.refusal, place.refused_until = "pijit failed to read its code", math.inf
        with locks.SITES, containing_faults():
            known = self.records.get(id(place.code))
            record = known or self.record_of(Flow(place.code))
            site = self._loop_site(record, place) if place.is_loop else record.entry
            if not (record.flow.is_reducible and isinstance(site, HotSite)):
                place.refusal = "its control flow is too tangled"
                return
            site.take_on(place)
            place.site, place.refusal = site, None

    def _loop_site(self, record: Record, place: Place) -> Site | None:
        offsets = offsets_of(record.flow)
        header = offsets.index(place.span.start)
        if (body := record.flow.loops.get(header)) is None:
            return None
        site = record[header]
        assert isinstance(site, HotSite)
        hand_backs = {index: offset for index, offset in enumerate(offsets) if index not in body}
        site.loan = Loan(header, record, hand_backs, ending_of(place.code))
        record.lend(header)
        return site


class HotRecord(Record):
    session: HotSession

    def resume(
        self,
        function: FunctionType,
        index: int,
        state: list[Any],
        stops: Stops,
        *rest: Any,
        **named: Any,
    ) -> _hook.Resumption:
        """A loop that is left for a rest stops at nothing but its own header."""
        if site := self.session.leaving:
            stops = frozenset(site.loops[-1:] if site.record is self else ())
            self.session.leaving = None if site.record is self else site
        return super().resume(function, index, state, stops, *rest, **named)

    def retire(self, header: int | None) -> None:
        """Exits cannot pay while what follows them is not compiled. So that comes first."""
        untried = [
            site
            for site in self.sites_in(header)
            if isinstance(site, HotSite)
            and site.plain_runs
            and not (site.versions or site.is_urgent)
        ]
        for site in untried:
            site.is_urgent = True
        if not untried:
            super().retire(header)
