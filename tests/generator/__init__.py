"""Random programs, each run plainly and under pijit: `python -m tests.generator --help`.

A program is text. It marks functions with `@jit`, may use all that `world.py` defines, and ends
with `scenario(call)`, which makes some calls through `call(function, *arguments)`.
"""

import functools
import random

from tests.generator import arrays, inputs, large, loops, objects, signals, subjects, threads
from tests.generator.writer import Writer

WRITERS = {
    "objects": functools.partial(Writer, objects),
    "arrays": functools.partial(Writer, arrays),
    "loops": loops.Writer,
    "large": large.Writer,
    "inputs": inputs.Writer,
    "identity": lambda random: Writer(objects, random, random.choice(subjects.IDENTITY)),
    "lifetimes": functools.partial(Writer, objects, subject=subjects.LIFETIMES),
    "allocations": functools.partial(Writer, objects, subject=subjects.ALLOCATIONS),
    "callouts": functools.partial(Writer, objects, subject=subjects.CALLOUTS),
    "sequences": functools.partial(Writer, objects, subject=subjects.SEQUENCES),
    "containers": functools.partial(Writer, objects, subject=subjects.CONTAINERS),
    "threads": functools.partial(Writer, threads),
    "signals": functools.partial(Writer, signals),
}


def program(kind, seed):
    return WRITERS[kind](random.Random(seed)).program()
