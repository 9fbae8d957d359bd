"""Whole-program mode without its sampler, so that nothing depends on time."""

import contextlib
import math
import time

from pijit.autojit.helper import Helper
from pijit.autojit.planner import Planner
from pijit.autojit.regions import CodeRegion
from pijit.hook.account import Account
from pijit.hook.offsets import spans_of
from pijit.options import Environment


class _AwaitedHelper(Helper):
    """The program goes on only when the job is over."""

    def start(self, *arguments):
        job = super().start(*arguments)
        while self._job:
            time.sleep(0.002)
            self.look()
        return job


def regions_of(code):
    """Its entry, and then its loops."""
    whole, loops = spans_of(code)
    return [CodeRegion(code, span) for span in (whole, *loops)]


@contextlib.contextmanager
def trapping(regions, period=0.001, seconds=1.0, in_helper=False):
    """These regions have just been found to be hot."""
    environment = Environment.read()
    planner = Planner(environment)
    planner.account = Account(math.inf, 0.0, float)
    planner.helper = _AwaitedHelper(planner.account, environment)
    planner.helper.is_usable &= in_helper
    planner._is_on = True
    for region in regions:
        region.seconds, region.array_seconds, region.period = seconds, seconds, period
        planner._choose(region, needs_no_trial=False)
        if not in_helper:
            planner.adopt(region)
    planner.set_traps()
    try:
        yield planner
    finally:
        planner.stop()
