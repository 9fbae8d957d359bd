"""Whole-program mode without its sampler and its thread, so that nothing depends on time."""

import contextlib

from pijit.autojit.hot_sessions import HotSession
from pijit.autojit.places import Place
from pijit.hook import _hook
from pijit.hook.offsets import spans_of
from pijit.options import Environment, Options


class _Immediate:
    program_holds_gil = False

    def submit(self, job):
        job.action()


class _Forgetful:
    def of(self, code):
        return {}

    def note(self, code, index, lesson):
        pass


def places_of(code):
    """Its entry, and then its loops."""
    whole, loops = spans_of(code)
    return [Place(code, span) for span in (whole, *loops)]


@contextlib.contextmanager
def trapping(places, period=0.001, seconds=1.0):
    """These places have just been found to be hot."""

    def set_traps():
        wanted = [place for place in places if place.site and place.site.wants_trap]
        _hook.catch_loops(tuple((p.code, at, p.site) for p in wanted for at in p.span.turns))
        _hook.catch_calls(tuple((p.code, p.site) for p in wanted if not p.is_loop))

    session = HotSession(
        Options.of_whole_programs(Environment.read()), _Immediate(), _Forgetful(), set_traps
    )
    for place in places:
        place.seconds, place.period = seconds, period
        session.adopt(place)
    set_traps()
    try:
        yield
    finally:
        _hook.catch_loops(())
        _hook.catch_calls(())
