"""Sessions and records: which code has sites, where it stops for them, and when it gives them up.

A session holds what one decorated function has compiled: a record for each code object that it
has reached, and in each record a site for the call and for each place where code resumes.
"""

from __future__ import annotations

from collections.abc import Collection, Hashable
from types import CodeType, FunctionType
from typing import Any, Literal

from .. import diagnostics
from ..backend.exits import Cause
from ..capture.breaks import Break, Reason, Unsupported, is_traceable, refusal_of
from ..capture.decode import Step
from ..capture.flow import Flow
from ..directives import GraphBreakError
from ..faults import containing_faults
from ..logs import is_logged, log
from ..options import Options
from ..packages import is_foreign, is_library
from . import _hook, locks
from .account import Account
from .resume import resume_code, runner_of
from .sites import Site
from .versions import ALWAYS_PLAIN
from .watchers import Watcher

_EXIT_COST = 3000  # nanoseconds to leave compiled code and enter it again, for each frame
_EXITS_PER_REVIEW = 200
# In the interpreter's nanoseconds. With less, call-outs pay at once, or in a loop that goes on.
_WORK_BETWEEN_FREQUENT_EXITS, _WORK_BETWEEN_RARE_EXITS = 32_000, 200_000
_EXITS_PER_COMPILATION = 20_000  # that take about as long
_MOST_CALLOUT_TRIES = 4  # for one loop, each of which may show the results of more breaks
_GRANT, _SHARE = 0.8, 0.5  # of a decorated function: seconds to compile in, and more as time passes
_SLOWEST = 3  # times the reckoned cost, on a slow machine
_DEBUGGER_CALLS = ("breakpoint", "set_trace")

# Where a resumed frame stops for compiled code: a tuple adds to the loop headers, a set is all.
Stops = tuple[int, ...] | frozenset[int]


class Session:
    def __init__(self, options: Options) -> None:
        self.options = options
        self.records: dict[int, Record] = {}  # by the address of the code, which each keeps alive
        self._alike: dict[Hashable, Record] = {}  # by its value, which unpickled copies share
        self.flows: dict[int, Flow] = {}  # likewise by address, of all that captures have inlined
        self.refusals: dict[CodeType, Break] = {}
        self._home = ""  # the decorated function's file
        self.journal: list[tuple[Site, diagnostics.Entry]] | None = None  # kept for a report
        self.account = Account(_GRANT, _SHARE, self.saved_seconds, _SLOWEST)
        self.hurries = False  # whether rough code will do at first
        self.has_breaks = False
        self.results_seen = 0  # goes up when more is known of what breaks give
        self.is_explained = False  # then the report needs each graph after its passes
        self.watches_callees = True  # whether functions that are called at a break get sites
        if is_logged("summary"):
            from .. import summary

            summary.include_session(self)

    def note_result(self, flow: Flow, index: int, result: object) -> None:
        """Of an instruction that Python has run."""
        from ..capture.kinds import kind_of_value, merged

        old, seen = flow.results.get(index), kind_of_value(result)
        flow.results[index] = merged(old or seen, seen)
        self.results_seen += flow.results[index] != old

    @property
    def is_insistent(self) -> bool:
        """Whether the user has asked for compiled code, whatever it costs or gains."""
        return self.is_explained or self.options.fullgraph or self.options.target != "llvm"

    def flow_of(self, code: CodeType) -> Flow:
        return self.flows.get(id(code)) or self.flows.setdefault(id(code), Flow(code))

    def new_record(self, flow: Flow) -> Record:
        return Record(self, flow)

    def new_site(self, record: Record, index: int | None) -> Site:
        return Site(record, index)

    def record_of(self, flow: Flow) -> Record:
        if not (record := self.records.get(id(flow.code))):
            record = self.records.setdefault(id(flow.code), self.new_record(flow))
            self._alike.setdefault(_value_of(flow.code), record)
        return record

    def entry_of(self, function: FunctionType) -> Site | None:
        """Of the decorated function."""
        self._home = function.__code__.co_filename
        site, refusal = self._entry_of(function.__code__), self.refusals.get(function.__code__)
        if refusal and self.options.fullgraph:
            raise GraphBreakError(str(refusal))
        return site

    def callee_entry(self, function: FunctionType) -> Site | Literal[True] | None:
        """True: it has no site, but what it calls may be the user's, as under a decorator."""
        code = function.__code__
        return None if is_library(code) else is_foreign(code, self._home) or self._entry_of(code)

    def _entry_of(self, code: CodeType) -> Site | None:
        if record := self.records.get(id(code)) or self._alike.get(_value_of(code)):
            return record.entry
        if not is_traceable(code):
            return None
        if problem := refusal_of(code):
            if code not in self.refusals:
                self.refusals[code] = Break.of(problem, code.co_filename, code.co_firstlineno)
                log("breaks", "%s", self.refusals[code])
            return None
        with containing_faults():
            if (flow := self.flows.get(id(code)) or Flow(code)).is_reducible:
                with locks.SITES:  # another thread may have decoded a copy meanwhile
                    return (self._alike.get(_value_of(code)) or self.record_of(flow)).entry
        return None

    def sites(self) -> list[Site]:
        return [site for record in list(self.records.values()) for site in record.sites_in(None)]

    def work(self) -> int:
        """The nanoseconds that the interpreter would have taken for all that ran compiled."""
        return sum(site.work for site in self.sites())

    def saved_seconds(self) -> float:
        """Where there are many exits the estimates of work are too uncertain to spend."""
        counts = (n for record in list(self.records.values()) for n in record.exit_counts.values())
        doubt = _WORK_BETWEEN_FREQUENT_EXITS * sum(count.exits for count in counts)
        return max(sum(site.work - site.program_time for site in self.sites()) - doubt, 0) / 1e9

    def limits(self) -> list[Break]:
        """Why code was refused, and why sites were given up."""
        return [*self.refusals.values(), *(limit for site in self.sites() for limit in site.limits)]

    def reset(self) -> None:
        self.account = Account(_GRANT, _SHARE, self.saved_seconds, _SLOWEST)
        for record in list(self.records.values()):
            record.reset()


def _value_of(code: CodeType) -> Hashable:
    return code, code.co_filename, code.co_qualname


class ExitCount:
    """The exits of one loop, or of the code outside all loops."""

    exits = reviewed_exits = reviewed_work = 0


class Record(dict[int, "Site"]):
    """One code object's sites, by instruction."""

    def __init__(self, session: Session, flow: Flow) -> None:
        self.session, self.flow = session, flow
        session.flows[id(flow.code)] = flow
        self.entry = session.new_site(self, None)
        self.reset()

    def __bool__(self) -> bool:
        return True

    def __missing__(self, index: int) -> Site:
        return self.setdefault(index, self.session.new_site(self, index))

    def reset(self) -> None:
        self.clear()
        self.entry.reset()
        self.refuted: set[Cause] = set()
        self.retired: set[int | None] = set()  # what runs plainly: loops by header, or the rest
        self.exit_counts: dict[int | None, ExitCount] = {}  # by loop
        self._callout_tries: dict[int, list[int]] = {}  # by loop: `results_seen` at each
        self.borrowed: set[int] = set()  # loops at whose ends a real frame may wait to go on
        self._watchers: dict[int, Watcher] = {}
        self._codes: dict[tuple[Any, ...], Any] = {}

    def sites_in(self, header: int | None) -> list[Site]:
        """Those in a loop, or in the whole code."""
        sites = [self.entry, *self.values()]
        return sites if header is None else [site for site in sites if header in site.loops]

    def is_retired(self, index: int) -> bool:
        loops = self.flow.loops_around(index)
        return (loops[-1] if loops else None) in self.retired

    def resume(
        self,
        function: FunctionType,
        index: int,
        state: list[Any],
        stops: Stops,
        pending: Any = None,
        watches_callees: bool = False,
        rest: tuple[Step, ...] | None = None,
    ) -> _hook.Resumption:
        flow = self.flow
        key = index, stops, pending is not None, len(state), rest
        if not (code := self._codes.get(key)):
            active = set() if self._starts_debugger(index) else self._active(stops)
            depth = len(state) - len(flow.local_names)
            code = resume_code(flow, index, depth, active, pending is not None, rest)
            self._codes[key] = code
        runner = runner_of(code, function.__globals__, function.__closure__)
        watcher = self._watcher(index) if watches_callees else None
        return _hook.Resumption(function, runner, state, pending, self, watcher)

    def _watcher(self, index: int) -> Watcher | None:
        if not self.session.watches_callees:
            return None
        watcher = self._watchers.get(index) or self._watchers.setdefault(
            index, Watcher(self.session)
        )
        return None if watcher.is_over else watcher

    def _active(self, stops: Stops) -> set[int]:
        if not isinstance(stops, frozenset):
            stops = (*stops, *self.flow.loops, *self._ends_of(self.retired))
        return {stop for stop in stops if not self.is_retired(stop)} | self._ends_of(self.borrowed)

    def _ends_of(self, headers: Collection[int | None]) -> set[int]:
        bodies = [body for header, body in self.flow.loops.items() if header in headers]
        return {
            end
            for body in bodies
            for i in body
            for end in self.flow.successors(i)
            if end not in body
        }

    def _starts_debugger(self, index: int) -> bool:
        """A debugger steps through the frame that started it, which therefore must not stop."""
        if not any(name in self.flow.code.co_names for name in _DEBUGGER_CALLS):
            return False
        instructions = self.flow.instructions
        line = [each for each in instructions if each.line == instructions[index].line]
        return any(name in _DEBUGGER_CALLS for each in line for _, name in each.steps)

    def lend(self, header: int) -> None:
        if header not in self.borrowed:
            self.borrowed.add(header)
            self._codes = {}

    def interrupt(
        self, function: FunctionType, index: int, state: tuple[Any, ...], error: BaseException
    ) -> _hook.Resumption:
        """Raise an exception in a frame that had stopped for compiled code to take over."""
        return self.resume(function, index, list(state[:-1]), (), error)

    def charge(self, header: int | None, count: int) -> None:
        """Count exits in a loop, or outside all loops, and now and then see if the work paid."""
        if not (tally := self.exit_counts.get(header)):
            tally = ExitCount()
            self.exit_counts = self.exit_counts | {
                header: tally
            }  # another thread may be reading it
        tally.exits += count
        if (
            exits := tally.exits - tally.reviewed_exits
        ) < _EXITS_PER_REVIEW or header in self.retired:
            return
        tally.reviewed_exits = tally.exits  # before any call, at which another thread may come here
        work = sum(site.work for site in self.sites_in(header))
        each, tally.reviewed_work = (work - tally.reviewed_work) / exits, work
        has_cost_much = tally.exits >= _EXITS_PER_COMPILATION and each < _WORK_BETWEEN_RARE_EXITS
        if (each < _WORK_BETWEEN_FREQUENT_EXITS or has_cost_much) and self._call_out(header):
            tally.reviewed_work = 0
        elif each < _EXIT_COST:
            self.retire(header)

    def _call_out(self, header: int | None) -> bool:
        """Compile a loop anew with call-outs for its breaks, if more is known of their results than
        when that was last done."""
        if header is None:
            return False
        known, tries = self.session.results_seen, self._callout_tries.setdefault(header, [])
        if known in tries or len(tries) == _MOST_CALLOUT_TRIES or not self.session.has_breaks:
            return False
        tries.append(known)
        self.flow.calling_loops.add(header)
        with locks.SITES:
            for site in self.sites_in(None):
                if (
                    site.index is None
                    or not site.loops
                    or site.loops[0] in self.flow.loops_around(header)
                ):
                    site.start_over()
        return True

    def head_of(self, header: int | None) -> Site:
        return self.entry if header is None else self[header]

    def retire(self, header: int | None) -> None:
        self.head_of(header).give_up(Unsupported(Reason.STORM))
        self.stop_compiling(header)

    def stop_compiling(self, header: int | None) -> None:
        self.head_of(header).versions = (ALWAYS_PLAIN,)
        self.retired.add(header)
        self._codes = {}
