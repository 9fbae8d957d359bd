"""Writes programs on large arrays, whose calls differ in sizes, layouts and overlap.

Only these reach the code that cuts work into batches and shares it among threads.
"""

from tests.generator import families
from tests.generator.writer import define

FAMILIES = [
    *[families.stencil, families.sweep, families.repeat, families.rows, families.products] * 3,
    *[families.stencil, families.reductions, families.scalars, families.tables, families.taps] * 3,
    families.huge,
]
LAYOUTS = ["C"] * 7 + ["F", "F", "inner", "inner", "stepped", "reversed", "permuted"]
OVERLAPS = [""] * 12 + ["same", "shifted", "shifted", "flipped"]
PREAMBLE = "MAX_LINES, SIGNED_ZEROS = 10**7, False\n"


class Writer:
    def __init__(self, random):
        self.random, self.family = random, random.choice(FAMILIES)

    def program(self):
        random, program = self.random, self.family(self.random)
        sizes, layout, calls = program.sizes, random.choice(LAYOUTS), []
        for number in range(1 if self.family is families.huge else random.choice([2, 3, 3])):
            if number and random.random() < 0.6:
                sizes = {name: self.smaller(size) for name, size in sizes.items()}
            if number and random.random() < 0.25:
                layout = random.choice(LAYOUTS)
            calls += self.call(program, sizes, layout)
        main = define(f"main({', '.join(program.arrays)}, T, stop)", "\n".join(program.lines))
        scenario = define("scenario(call)", "\n".join(calls))
        return f"{PREAMBLE}@jit\n{main}\n{scenario}\n"

    def smaller(self, size):
        factor, more = self.random.choice([1, 1, 0.5, 0.9, 0.1]), self.random.choice([0, 1])
        return max(int(size * factor) + more, min(size, 12))

    def call(self, program, sizes, layout):
        random = self.random
        specials = random.choice([0, 0, 0, 0, 1, 3, 200]) * program.specials
        overlap = random.choice(OVERLAPS)
        lines = [f"{name} = {size}" for name, size in sizes.items()]
        lines.append(f"MEMORY = Memory({random.randrange(2**32)}, {specials})")
        for name, array in program.arrays.items():
            own = layout if random.random() < 0.9 else random.choice(LAYOUTS)
            values = repr(array.values) if array.values in ("real", "whole") else array.values
            made = f"MEMORY.array(({array.shape}), {array.dtype!r}, {values}, {own!r})"
            if array.may_overlap and overlap and random.random() < 0.6:
                made = f"MEMORY.overlapping({overlap!r})"
            lines.append(f"{name} = {made}")
        count = random.choice([program.iterations] * 5 + [program.iterations // 2 + 1])
        stop = random.choice([-(10**7), random.randrange(program.iterations + 1)])
        return [*lines, f"call(main, {', '.join(program.arrays)}, {count}, {stop})"]
