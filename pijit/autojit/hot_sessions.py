"""The session of whole-program mode: it gives hot regions their sites."""

from __future__ import annotations

from types import FunctionType
from typing import TYPE_CHECKING, Any, cast

from ..hook import _hook
from ..hook.offsets import offsets_of
from ..hook.sessions import Record, Session, Stops
from ..hook.sites import Site
from ..options import Options
from .hot_sites import HotSite
from .polishing import Polisher
from .regions import CodeRegion

if TYPE_CHECKING:
    from ..capture.flow import Flow
    from .planner import Planner

_WORK_PER_EXIT = 100_000  # nanoseconds, with which an exit into plain code surely pays


class HotSession(Session):
    def __init__(self, options: Options, planner: Planner) -> None:
        super().__init__(options)
        self.planner, self.account = planner, planner.account
        self.watches_callees = False  # one that is hot gets its own trap
        self.hurries, self.polisher = planner.helper.is_usable, Polisher(planner.helper)
        self.leaving: HotSite | None = None  # whose loop is being handed back

    def new_record(self, flow: Flow) -> Record:
        return HotRecord(self, flow)

    def new_site(self, record: Record, index: int | None) -> Site:
        return HotSite(record, index, self)

    def program_seconds(self) -> float:
        return sum(site.program_time for site in self.sites()) / 1e9

    def withdraw_losers(self) -> None:
        """A job has begun. Until it is done, exits that do not pay would go on."""
        for site in self.sites():
            header = site.index
            exits = sum(
                count.exits
                for loop, count in site.record.exit_counts.items()
                if header is None or loop in site.record.flow.loops.get(header, ())
            )
            if isinstance(site, HotSite) and site.is_chosen and exits * _WORK_PER_EXIT > site.work:
                site.withdraw()
        self.planner.set_traps()

    def site_of(self, region: CodeRegion) -> HotSite | None:
        """None if its control flow is too tangled."""
        record = self.record_of(self.flow_of(region.code))
        header = offsets_of(record.flow).index(region.span.start) if region.is_loop else None
        if not record.flow.is_reducible or (region.is_loop and header not in record.flow.loops):
            return None
        return cast(HotSite, record.head_of(header))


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
        """A loop that is being handed back stops at nothing but its own header."""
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
            and not site.versions
            and (not site.is_urgent or site.helper.is_working)
        ]
        for site in untried:
            site.is_urgent = True
        if not untried:
            super().retire(header)
