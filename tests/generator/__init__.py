"""Random programs, each run plainly and under pijit: `python -m tests.generator --help`.

A program is text. It marks functions with `@jit`, may use all that `world.py` defines, and ends
with `scenario(call)`, which makes some calls through `call(function, *arguments)`.
"""

import random

from tests.generator import loops, objects

WRITERS = {"objects": objects.Writer, "loops": loops.Writer}


def program(kind, seed):
    return WRITERS[kind](random.Random(seed)).program()
