"""Has the helper compile, and decides when the program is to do so itself. See `hook/helper.c`."""

from __future__ import annotations

import contextlib
import contextvars
import enum
import marshal
import math
import os
from collections.abc import Callable
from io import BytesIO
from typing import Any

from ..backend import cache, clock
from ..backend.cores import core_count, default_thread_count
from ..faults import containing_faults
from ..hook import _hook, locks
from ..hook.account import Account
from ..options import Environment

Message = tuple[Any, ...]  # its kind, and then plain data
Send = Callable[[Message], None]

# In seconds.
_CLONING, _PER_BYTE = 0.001, 0.25e-9  # the program copies each page that it goes on to write
_USUAL_CAPTURE, _USUAL_COMPILATION = 0.15, 0.3  # with their imports
_GRACE, _LEAST_SHARE = 0.1, 0.25  # after which it is starved, if it has had less of a core
_LONGEST = 20.0  # of processor time; no job that is within its limits takes so long
_LONGEST_STANDSTILL = 5.0  # after which it has been stopped, or waits for a lock that stays taken
_MOST_DEBT, _SMALL_DEBT = 0.12, 0.03  # that cloning may run up: for code on arrays, and for other
_TOLERATED, _TOLERATED_SHARE = 0.004, 0.1  # of the program's delay; sampling causes some
_MOST_DEATHS, _LOWEST_PRIORITY = 3, 19


class Move(enum.Enum):
    WAIT = enum.auto()
    READ = enum.auto()  # the job's news
    START = enum.auto()  # a job
    COMPILE = enum.auto()  # on the program's own thread


class Job:
    def __init__(self, group: int) -> None:
        self.news: list[Message] = []
        self.is_stuck = self.may_hold_up = False
        self.delay = 0.0  # of the program, meanwhile
        self._seconds = self._last_moved = 0.0
        self._group, self._started = group, clock.monotonic()

    @property
    def age(self) -> float:
        return clock.monotonic() - self._started

    def has_hung(self, seconds: float) -> bool:
        """Given the processor time that it has had."""
        if seconds > self._seconds:
            self._seconds, self._last_moved = seconds, self.age
        return seconds > _LONGEST or self.age - self._last_moved > _LONGEST_STANDSTILL

    def lower_priority(self) -> None:
        with contextlib.suppress(OSError):
            os.setpriority(os.PRIO_PGRP, self._group, _LOWEST_PRIORITY)


class HelperError(Exception):
    """A bug that showed in the helper. Its text is the traceback."""


class Helper:
    """It has one job at a time, which any message but a "draft" ends."""

    def __init__(self, account: Account, environment: Environment) -> None:
        self._account = account
        self._job: Job | None = None
        self._deaths, self._cost = 0, _CLONING
        # Only the `llvm` target's programs can be handed over, and without their stages.
        is_watched = environment.dump_folder or environment.compares or "code" in environment.topics
        self.is_usable = environment.backend == "llvm" and not is_watched and core_count() > 1
        locks.around_forks(after_in_child=self.stop)

    @property
    def is_working(self) -> bool:
        return self._job is not None and not self._job.is_stuck

    @property
    def is_stuck(self) -> bool:
        return self._job is not None and self._job.is_stuck

    @property
    def is_free(self) -> bool:
        """For a large process, cloning costs more time than it saves, and much memory."""
        limit = min(self._account.balance + _MOST_DEBT, _USUAL_COMPILATION)
        return not self._job and self.is_usable and self._cost < limit

    @property
    def is_rich(self) -> bool:
        return self._account.balance > _USUAL_COMPILATION

    def move(self, job: Job | None, may_borrow: bool = True, is_dear: bool = False) -> Move:
        """For a site that wants a version, and may have a job under way."""
        if job and job.news:
            return Move.READ
        if self.is_working:
            return Move.WAIT
        if self.is_free and (may_borrow or self._account.balance > -_SMALL_DEBT):
            return Move.START
        price = _USUAL_COMPILATION if is_dear else _USUAL_CAPTURE
        return Move.COMPILE if self._account.balance > price else Move.WAIT

    def start(self, work: Callable[[Send], None], is_promising: bool = False) -> Job | None:
        """Idle threads of BLAS spin, and would starve a helper of low priority. So it has the
        program's until it is seen to hold the program up, and even then if that can be paid for and
        the job `is_promising`."""
        context = contextvars.copy_context()  # which has NumPy's `errstate`
        self._cost = _CLONING + _PER_BYTE * _resident_bytes()
        if not self.is_free:
            return None
        with self._account.spending(lambda: self._cost):
            group = _hook.start_helper(lambda: context.run(_serve, work))
        self.is_usable, self._job = bool(group), Job(group) if group else None
        if self._job:
            self._job.may_hold_up = is_promising and self.is_rich
            self.note_delay(math.inf if default_thread_count() == 1 else 0.0)
        return self._job

    def note_delay(self, seconds: float) -> None:
        """For so long the program has had no core, or has needed a second one."""
        if job := self._job:
            job.delay += seconds
            if job.delay > _TOLERATED + _TOLERATED_SHARE * job.age and not job.may_hold_up:
                job.lower_priority()

    def look(self) -> None:
        if not (seen := _hook.look_at_helper()) or not (job := self._job):
            return
        stream, seconds, age = BytesIO(seen[0]), seen[1], job.age
        while stream.tell() < len(seen[0]):
            job.news.append(marshal.load(stream))
        if job.news and job.news[-1][0] != "draft":
            self._deaths = 0
            self.end(job)
        elif seconds is None or job.has_hung(seconds):
            self._deaths += _MOST_DEATHS if (seconds or 0.0) > _LONGEST else 1
            self.is_usable = self._deaths < _MOST_DEATHS
            self.stop()
        else:
            job.is_stuck = age > _GRACE and seconds < _LEAST_SHARE * age

    def end(self, job: Job | None) -> None:
        if job and job is self._job:
            _hook.end_helper()
            self._job = None

    def stop(self) -> None:
        if self._job:
            self._job.news.append(("died",))
        self.end(self._job)


def _resident_bytes() -> int:
    """On Linux, which alone has a helper."""
    try:
        with open("/proc/self/statm", "rb", buffering=0) as file:
            _, resident, shared, *_ = map(int, file.read().split())
    except OSError:
        return 0
    return (resident - shared) * os.sysconf("SC_PAGE_SIZE")


def _serve(work: Callable[[Send], None]) -> None:
    """In the helper. The program does all the logging, and reports any bug."""

    def send(message: Message) -> None:
        _hook.send_to_program(marshal.dumps(message))

    locks.SITES._at_fork_reinit()  # type: ignore[attr-defined]
    os.environ["PIJIT_LOG"] = ""
    cache.outgoing = {}
    _hook.catch_calls(())
    _hook.catch_loops(())
    try:
        work(send)
    except MemoryError:
        pass
    except Exception:
        import traceback

        send(("fault", traceback.format_exc()))


def report_fault(text: str) -> None:
    with containing_faults():
        raise HelperError(text)
