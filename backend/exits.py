"""How a program says where and why it stopped.

A program returns `(outcome, work, *values)`. The outcome is `number * CAUSES + cause`, the values
are those of that exit or checkpoint, and `work` estimates in nanoseconds how long the interpreter
would have taken to get there.
"""

from __future__ import annotations

import enum
from collections.abc import Callable
from typing import Any

from .records import frozen

Program = Callable[..., tuple[Any, ...]]
Observer = Callable[[str, object, float], None]  # a stage's name, its output, and its seconds
CAUSES = 16
SCALAR_WORK, ARRAY_WORK = 40, 600  # of one operation, however small


class Cause(enum.IntEnum):
    """`program.c` knows the first three, and SILENT."""

    REACHED = 0
    FAILED = 1
    RAISED = 2  # the exception follows the values
    # The rest are speculations. When one is refuted, the graph is compiled again without it.
    FINITE = 3  # infinity and NaN are rare, so that any of them may be taken for an error
    DISJOINT = 4  # an assignment's destination does not overlap what its source is computed from
    NON_NEGATIVE = 5  # an index that could be anything lies between zero and the size as it stands
    HOISTED = 6  # a check that was moved before its loop holds
    SIZE = 7  # a temporary stays large enough for NumPy to reuse it, or stays too small
    NONZERO = 8  # the least or the greatest of some floats is not zero
    ONE_ZERO = 9  # no extreme has to choose between 0.0 and -0.0
    SILENT = 10  # host operations have nothing to warn of, so they may be moved and run twice
    BATCHED = 11  # nothing fails or leaves among iterations that share one checkpoint


@frozen
class Settings:
    """What a graph is compiled for."""

    exact: bool = False
    errors_raise: bool = False  # a floating-point error may raise, so nothing is written before
    refuted: frozenset[Cause] = frozenset()
    verify: bool = False
    poll: Callable[[Any], bool] = lambda activation: True  # false to leave the loop
    refute: Callable[[Cause], None] = lambda cause: None
    on_difference: Callable[[str], None] | None = None  # if set, NumPy checks each result
    keeps_gil: bool = False  # it has writes in hand that other threads must not run ahead of
    hurries: bool = False  # rough machine code will do at first
