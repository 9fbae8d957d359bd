"""The background thread. It compiles when there is something to compile, and otherwise samples.

Most of compiling is Python code, which takes turns with the program at the GIL. If the program
hardly ever lets go of it, the turns would only drag both out, so the program waits until LLVM's
part begins. That part runs without the GIL.
"""

from __future__ import annotations

import atexit
import contextlib
import functools
import os
import sys
import time
from _thread import interrupt_main
from collections.abc import Callable, Iterator

# Imported now, as it takes the first thread that imports it for the main one.
from threading import Lock, active_count, get_ident
from typing import NamedTuple

from ..faults import containing_faults
from ..hook import _hook, locks

_PATIENCE = 0.1  # seconds between looks at whether the thread is still there
_LATE = 0.0015  # seconds of waiting for the GIL, after which the program is asked to step aside
_SHORT_TURN = 0.0001  # seconds to wait for the GIL, which the compiler does after each call into C


class Pause(NamedTuple):
    seconds: float
    # A thread that waits its usual turn for the GIL gets it at the next NumPy call that lets go, so
    # its samples would all fall there. But only such a wait shows whether hot code ever does.
    is_punctual: bool = False
    tests_gil: bool = False


class Event:
    """That of `threading` is Python code, which Ctrl-C can leave locked. And under gevent's patches
    a wait for it would let the program's other tasks run."""

    def __init__(self) -> None:
        self._is_set, self._gate = False, Lock()
        self._gate.acquire()

    def is_set(self) -> bool:
        return self._is_set

    def set(self) -> None:
        if not self._is_set:
            self._is_set = True
            self._gate.release()

    def wait(self, seconds: float) -> bool:
        if not self._is_set and self._gate.acquire(timeout=seconds):
            self._gate.release()
        return self._is_set


class Job:
    def __init__(self, action: Callable[[], None], heat: float) -> None:
        self.action, self.heat = action, heat
        self.needs_no_gil, self.done = Event(), Event()

    def leave_python(self) -> None:
        """The rest of it is LLVM's."""
        _hook.resume_collections()
        self.needs_no_gil.set()


class Worker:
    def __init__(self, tick: Callable[[], Pause], on_done: Callable[[], None]) -> None:
        """`tick` is called whenever there is no job, and gives the pause until its next call.
        `on_done` is called after each job."""
        self._tick, self._on_done = tick, on_done
        self._jobs: list[Job] = []
        self._alarm = Lock()  # released to wake the thread
        self._is_wanted = self._is_running = self._is_forking = False
        self._thread = 0
        self._interrupted = 0  # the process that got Ctrl-C while its fork waited for a job
        # The share of recent wakings at which the GIL was not free. Taking it for free when it is
        # not makes an import ten times as long, so that needs evidence.
        self._lateness = 0.6
        # Python warns of a fork in a process with threads, and may count them after these hooks.
        go_soon = functools.partial(_hook.call_soon, self._go)
        atexit.register(_hook.want_turns, None)
        locks.around_forks(before=self._pause, after_in_parent=go_soon, after_in_child=self._go)

    @property
    def program_holds_gil(self) -> bool:
        return self._lateness > 0.3

    def start(self) -> None:
        self._is_wanted = True
        if not self._is_running:
            _hook.join_background()
            self._go()

    def stop(self) -> None:
        self._is_wanted = False

    def submit(self, job: Job) -> None:
        self._jobs.append(job)
        self._wake()

    def wait(self, event: Event) -> None:
        """A finaliser may get here on the thread itself, or in the middle of a capture, whose lock
        the job needs."""
        if locks.are_held_here():
            return
        while self._is_wanted and self._is_running and get_ident() != self._thread:
            if event.wait(_PATIENCE):
                return

    def _wake(self) -> None:
        with contextlib.suppress(RuntimeError):
            self._alarm.release()

    def _pause(self) -> None:
        if get_ident() != self._thread:
            self._is_forking = True
            self._wake()
            try:
                _hook.join_background()
            except KeyboardInterrupt:  # which Python drops when it comes from a hook
                self._interrupted = os.getpid()

    def _go(self) -> None:
        self._is_forking = False
        if self._is_wanted and not self._is_running:
            self._is_running = True
            _hook.want_turns(_LATE)
            self._is_running = _hook.start_background(self._run)

    def _run(self) -> None:
        _hook.postpone_collections()
        self._thread = get_ident()
        if self._interrupted == os.getpid():
            interrupt_main()
        self._interrupted = 0
        try:
            with containing_faults():
                while self._is_wanted and not self._is_forking:
                    if self._jobs:
                        self._work(max(self._jobs, key=lambda job: job.heat))
                    else:
                        self._sleep(self._tick())
        except Exception as error:  # under PIJIT_STRICT; there is no caller to raise it in
            sys.excepthook(type(error), error, error.__traceback__)
            os._exit(1)
        finally:
            _hook.resume_collections()
            self._thread, self._is_running = 0, False

    def _sleep(self, pause: Pause) -> None:
        due = time.monotonic() + pause.seconds
        _hook.want_turns(pause.seconds + _LATE)
        if pause.is_punctual and active_count() == 1:
            with _short_turns():
                self._doze(pause.seconds)
            if time.monotonic() - due > _LATE:  # it lets go too briefly for anyone to get in
                self._lateness = 1.0
        elif not self._doze(pause.seconds) and pause.tests_gil:
            is_late = time.monotonic() - due > _LATE
            self._lateness += (is_late - self._lateness) / 4

    def _doze(self, seconds: float) -> bool:
        """Gives whether it was woken."""
        _hook.resume_collections()
        was_woken = self._alarm.acquire(True, seconds)
        _hook.postpone_collections()
        return was_woken

    def _work(self, job: Job) -> None:
        _hook.want_turns(0.0)
        takes_turns = self.program_holds_gil and active_count() == 1
        try:
            with _short_turns() if takes_turns else contextlib.nullcontext():
                job.action()
        finally:
            _hook.postpone_collections()
            self._jobs.remove(job)
            job.needs_no_gil.set()
            job.done.set()
            self._on_done()


@contextlib.contextmanager
def _short_turns() -> Iterator[None]:
    """Only for a program of one thread, whose own turns this cannot change."""
    usual = sys.getswitchinterval() + 0.5e-6  # setting it cuts it down to whole microseconds
    sys.setswitchinterval(_SHORT_TURN)
    short = sys.getswitchinterval()
    try:
        yield
    finally:
        if sys.getswitchinterval() == short:  # unless the program has set its own meanwhile
            sys.setswitchinterval(usual)
