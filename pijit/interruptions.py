"""Ctrl-C, and whatever else a signal handler raises, must not get lost in the compiler."""

from __future__ import annotations

import atexit
import contextlib
import sys
from collections.abc import Callable, Iterator
from types import FrameType, ModuleType, TracebackType
from typing import Any

from .hook._hook import is_main_thread


def interruption_behind(
    error: BaseException | None, earlier: BaseException | None = None
) -> BaseException | None:
    """What a handler raised, if that is the error or has led to it since `earlier` was caught."""
    while error is not None and error is not earlier:
        if isinstance(error, KeyboardInterrupt) or _is_from_handler(error.__traceback__):
            return error
        error = error.__context__ if error.__cause__ is None else error.__cause__
    return None


def _is_from_handler(trace: TracebackType | None) -> bool:
    """A handler is known by its argument: the frame that it has interrupted."""
    # A copy of the locals of the frame that has caught the error would make a cycle with it.
    running: list[FrameType] = []
    while caller := (running[-1] if running else sys._getframe()).f_back:
        running.append(caller)
    while trace:
        frame, trace = trace.tb_frame, trace.tb_next
        for value in frame.f_locals.values() if frame.f_back and frame not in running else ():
            if any(each is frame.f_back for each in (value if type(value) is tuple else [value])):
                return True
    return False


@contextlib.contextmanager
def keeping_interruptions() -> Iterator[None]:
    """Python drops what is raised in a finaliser or a weak reference's callback, and each import
    runs one. Such an interruption is raised at the end instead."""
    if not is_main_thread():
        yield
        return
    report = sys.unraisablehook
    dropped: list[BaseException] = []

    def keep(unraisable: sys.UnraisableHookArgs) -> None:
        error = unraisable.exc_value
        if error is not None and is_main_thread() and interruption_behind(error) is error:
            dropped.append(error)
        else:
            report(unraisable)

    try:
        sys.unraisablehook = keep
        yield
    finally:
        if sys.unraisablehook is keep:
            sys.unraisablehook = report
        if dropped:
            raise dropped[0]


class _Reminder(ModuleType):
    """Python ends by SIGINT if the last source text that it ran raised KeyboardInterrupt. A thread
    that is still compiling runs more of those. This dies with the modules, when none can."""

    def __del__(self, run: Callable[..., Any] = exec, error: Any = KeyboardInterrupt) -> None:
        try:  # noqa: SIM105
            run("raise error", {"error": error, "__builtins__": {}})
        except error:
            pass


@atexit.register
def _remember_ctrl_c() -> None:
    trace = getattr(sys, "last_traceback", None)
    if trace and sys.last_type is KeyboardInterrupt and not hasattr(sys, "ps1"):
        caller = trace.tb_frame.f_back
        if not caller or caller.f_globals.get("__name__") == f"{__package__}.launch":
            sys.modules[f"{__name__}.reminder"] = _Reminder("reminder")
