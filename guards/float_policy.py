"""What NumPy's `errstate` and the warning filters make of a floating-point error."""

from __future__ import annotations

import enum
import importlib
import warnings

import numpy as np

from . import _table

USUAL_BUFFER = 8192  # elements; `np.setbufsize` changes the order of some sums


class FloatPolicy(enum.Enum):
    IGNORE = 0
    WARN = 1
    RAISE = 2
    UNDERFLOW = 3
    CALL = 4

    @property
    def description(self) -> str:
        return (
            "floating-point errors are ignored",
            "floating-point errors at most warn",
            "floating-point errors may raise",
            "underflow is reported",
            "floating-point errors call a function",
        )[self.value]


def current_policy() -> FloatPolicy:
    actions = np.geterr()
    if not {"call", "log"}.isdisjoint(actions.values()):
        return FloatPolicy.CALL
    if actions["under"] != "ignore":
        return FloatPolicy.UNDERFLOW
    if set(actions.values()) == {"ignore"}:
        return FloatPolicy.IGNORE
    filters = [f for f in warnings.filters if issubclass(RuntimeWarning, f[2])]
    may_raise = any(action == "error" for action, *_ in filters)
    quiet = set(actions.values()) <= {"ignore", "warn"}
    return FloatPolicy.WARN if quiet and not may_raise else FloatPolicy.RAISE


def code_of(policy: FloatPolicy) -> int:
    """What a guard compares: the policy, and whether the buffer now has its usual size."""
    return 2 * policy.value + (np.getbufsize() == USUAL_BUFFER)


_table.watch_float_policy(
    importlib.import_module("numpy._core.umath")._extobj_contextvar,
    vars(warnings),
    lambda: code_of(current_policy()),
)
