"""Families of one computation in several spellings, which should all be about equally fast."""

import argparse
import sys
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from benchmarks import memory, speedups, spellings, tables
from benchmarks.check import Outcome, first_difference
from benchmarks.kernel import Arguments, Function

WIDEST_SPREAD = 2.0
SECONDS = 0.03


class Family(NamedTuple):
    name: str
    make_inputs: Callable[[np.random.Generator], Arguments]

    @property
    def spellings(self) -> dict[str, Function]:
        """The functions of `spellings.py` whose names start with the family's."""
        prefix, named = f"{self.name}_", vars(spellings).items()
        return {name.removeprefix(prefix): f for name, f in named if name.startswith(prefix)}


def _normal(*shapes: tuple[int, ...]) -> Callable[[np.random.Generator], Arguments]:
    return lambda rng: tuple(map(rng.standard_normal, shapes))


def _plane(rng: np.random.Generator) -> Arguments:
    return np.linspace(-2, 0.5, 200) + 1j * np.linspace(-1.2, 1.2, 160)[:, None], 60


FAMILIES = [
    Family("product", _normal((600, 128), (128, 96))),
    Family("distances", _normal((500, 3), (400, 3))),
    Family("nearest", _normal((8000, 8), (16, 8))),
    Family("softmax", _normal((4000, 32))),
    Family("standardize", _normal((2000, 100))),
    Family("quadratic", _normal((4000, 16), (16, 16))),
    Family("moving_mean", lambda rng: (rng.standard_normal(20_000), 20)),
    Family("density", _normal((1000,), (300,))),
    Family("gravity", _normal((400, 3), (400,))),
    Family("laplacian", _normal((400, 400))),
    Family("escape", _plane),
]


def disagreement(family: Family) -> str | None:
    """How a spelling's answer in plain NumPy differs from the first's."""
    arguments = family.make_inputs(np.random.default_rng(0))
    first, *others = (Outcome(f(*arguments), ()) for f in family.spellings.values())
    return next(filter(None, (first_difference(first, other) for other in others)), None)


def _report(family: Family) -> float | None:
    """Prints its rows. Gives the slowest spelling's time over the fastest's, if all are right."""
    found = {
        name: speedups.measure(speedups.Workload(name, function, family.make_inputs), SECONDS)
        for name, function in family.spellings.items()
    }
    fastest = min(speedup.decorated_seconds for speedup in found.values())
    for name, (plain, ours, difference) in found.items():
        cells = tables.duration(plain), tables.duration(ours), tables.times(ours / fastest)
        row = _row(f"{family.name}: {name}", *cells)
        print(f"{row}  WRONG  {difference}" if difference else row, flush=True)
    if any(speedup.difference for speedup in found.values()):
        return None
    return max(speedup.decorated_seconds for speedup in found.values()) / fastest


def _row(name: str, plain: str, ours: str, ratio: str) -> str:
    return f"{name:<32}{plain:>10}{ours:>10}{ratio:>14}"


def main(argv: list[str] | None = None) -> int:
    """Returns 1 if an answer differs."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-k", action="append", metavar="WORD", help="those whose name has WORD")
    words = parser.parse_args(argv).k or [""]
    if not (chosen := [f for f in FAMILIES if any(word in f.name for word in words)]):
        parser.error("no name has any of these words")
    memory.settle_allocator()
    print(_row("", "plain", "pijit", "over fastest"))
    spreads = {family.name: _report(family) for family in chosen}
    right = {name: spread for name, spread in spreads.items() if spread}
    wide = {name: spread for name, spread in right.items() if spread > WIDEST_SPREAD}
    print(f"\n{len(right)} of {len(chosen)} right, {len(wide)} spread over {WIDEST_SPREAD}x")
    for name, spread in wide.items():
        print(f"  {tables.times(spread)}  {name}")
    return int(len(right) < len(chosen))


if __name__ == "__main__":
    sys.exit(main())
