"""Forces random schedules on every kernel. Only the verifier's rules keep them legal."""

import contextlib
import random as randomness
from unittest import mock

from pijit.backend import cost
from pijit.backend.nest import legality
from pijit.backend.nest.fission import fission_of
from pijit.backend.nest.schedule import (
    Across,
    Collapse,
    Jam,
    Prefetch,
    Registers,
    Run,
    Schedule,
    Tail,
    Vector,
)
from pijit.backend.nest.transforms import jammed, privatized
from pijit.backend.passes.loops import queue, schedule
from pijit.backend.records import replace
from pijit.backend.targets.llvm.loading import recall

WIDTHS = [1, 2, 4, 8, 16, 32]


def _plain_vectors(nest):
    widths = (legality.required_width(phase) or 1 for phase in nest.phases)
    return tuple(Vector(width, Tail.SCALAR, down=nest.in_place == "down") for width in widths)


def _blocking(random, nest):
    loop, flag = random.randrange(len(nest.loops)), random.random() < 0.5
    width = random.choice([*WIDTHS, min(nest.most(-1), 40)])
    return random.choice(
        [
            Jam(loop, random.choice([2, 4]), random.choice([0, 0, 64]), flag),
            Across(random.choice([2, 4, 8]), random.choice([7, 15]), flag),
            Registers(width),
            Registers(width, loop, random.randint(1, 3)),
            Collapse(loop, width),
        ]
    )


def _vector(random, nest, phase):
    def chance(share):
        return random.random() < share

    width = legality.required_width(phase) or random.choice(WIDTHS)
    if chance(0.1):
        return Vector(random.choice([1, nest.most(-1)]), unrolled=True)
    if chance(0.1):
        return Vector(width, Tail.SCALAR, down=True)
    tail, wide = random.choice(list(Tail)), random.choice(WIDTHS) * chance(0.3)
    vector = Vector(width, tail, overlap=chance(0.4), wide=wide)
    calls = [n for n, term in enumerate(phase.terms) if term.node and term.node.op.c_name]
    if calls := tuple(number for number in calls if chance(0.7)):
        stages = tuple(random.choice(WIDTHS) for _ in fission_of(nest, phase, calls).stages)
        return replace(vector, calls=calls, block=random.choice([128, 512]), stages=stages)
    return vector


def random_schedule(random, nest, is_queued):
    """It takes one random step after another, and keeps those that are legal."""
    parallel = schedule.parallel_loop(nest) if is_queued else None
    found = Schedule(Run.QUEUE if is_queued else Run.CALL, _plain_vectors(nest), parallel)

    def attempt(**changes):
        nonlocal found
        changed = replace(found, **changes)
        found = found if any(legality.violations(nest, changed)) else changed

    for _ in range(0 if is_queued else 4):
        run, parallel = random.choice(list(Run)[:3]), random.choice([None, *range(len(nest.loops))])
        attempt(run=run, parallel=parallel, private=random.random() < 0.4)
    own = privatized(nest) if found.private else nest
    for _ in range(3):
        blocking = _blocking(random, own)
        is_jam = isinstance(blocking, Jam) and legality.can_jam(own, blocking.loop)
        tall = is_jam and jammed(own, blocking.loop, blocking.rows)
        attempt(blocking=blocking, jammed=_plain_vectors(tall) if tall else ())
    nests = {"vectors": own}
    if isinstance(found.blocking, Jam):
        nests["jammed"] = jammed(own, found.blocking.loop, found.blocking.rows)
    for name, each in nests.items():
        for number, phase in list(enumerate(each.phases)) * 10:
            vectors = list(getattr(found, name))
            vectors[number] = _vector(random, each, phase)
            attempt(**{name: tuple(vectors)})
    attempt(streamed=(random.randrange(3),) * (not is_queued))
    attempt(prefetches=(Prefetch((random.randrange(3),), 256, by_rows=random.random() < 0.5),))
    return found


@contextlib.contextmanager
def forcing(seed):
    """Small kernels are cut into tasks too. Gives the list of the schedules so far."""
    random, forced = randomness.Random(seed), []

    def choose(kernel, nest, settings, is_repeated, is_queued=False):
        forced.append(random_schedule(random, nest, is_queued))
        return forced[-1]

    cuts = {"WORTH_SHARING": 0, "BAND_ROWS": 2, "_BANDS": {2: 0, 4: 500}, "_HISTOGRAMS": {2: 0}}
    with (
        mock.patch.object(schedule, "choose", choose),
        mock.patch.object(queue, "choose", choose),
        mock.patch.object(recall, "surroundings", lambda: f"schedules {seed}"),
        mock.patch.multiple(cost, **cuts),
    ):
        yield forced
