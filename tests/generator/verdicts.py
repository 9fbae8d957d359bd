"""Whether one program behaves under pijit as it does plainly."""

import contextlib
import functools
import re
import sys
import threading
import traceback
from typing import NamedTuple

from pijit import pijit, stats
from tests.generator.observe import Endless, bounded, differences, observe


class Verdict(NamedTuple):
    symptom: str = ""  # short, and alike for programs that show one fault; empty if there is none
    detail: str = ""
    was_run: bool = True  # false for a program that is endless, or whose scenario fails plainly
    was_native: bool = False


class _InternalError(BaseException):
    """Carries a bug in pijit past the observer."""


def _plainly(function=None, **options):
    return function or (lambda function: function)


@contextlib.contextmanager
def _watching_for_bugs():
    before = stats().internal_errors
    try:
        yield
    finally:
        if stats().internal_errors > before:
            raise _InternalError(sys.exception())


@contextlib.contextmanager
def company():
    """Keeps another thread alive, which only waits."""
    done = threading.Event()
    (thread := threading.Thread(target=done.wait)).start()
    try:
        yield
    finally:
        done.set()
        thread.join()


def judge(source, backend):
    try:
        want = observe(source, _plainly, bounded)
    except (Endless, Exception):
        return Verdict(was_run=False)
    before = stats().native_calls
    try:
        got = observe(source, functools.partial(pijit, backend=backend), _watching_for_bugs)
    except _InternalError as report:
        return _verdict_of_error(*report.args)
    except Exception as error:
        return _verdict_of_error(error)
    found = differences(want, got)
    aspect = found and re.match(r"call \d+: (\w+)", found[0])[1]
    symptom = f"differs in {aspect}" if found else ""
    return Verdict(symptom, "\n".join(found[:6]), was_native=stats().native_calls > before)


def _verdict_of_error(error):
    if error is None:
        return Verdict("an internal error, which the program caught")
    frames = traceback.extract_tb(error.__traceback__)
    symptom = f"{type(error).__name__} in {frames[-1].name}"
    return Verdict(symptom, "".join([*frames.format()[-4:], repr(error)[:1500]]))
