"""Random programs, each run plainly and under pijit: `python -m tests.generator --help`.

A program is text. It marks functions with `@jit`, may use all that `world.py` defines, and ends
with `scenario(call)`, which makes some calls through `call(function, *arguments)`.
"""

import functools
import random

from tests.generator import arrays, loops, objects
from tests.generator.writer import Writer

WRITERS = {
    "objects": functools.partial(Writer, objects),
    "arrays": functools.partial(Writer, arrays),
    "loops": loops.Writer,
}


def program(kind, seed):
    return WRITERS[kind](random.Random(seed)).program()
