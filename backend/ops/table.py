"""What the compiler knows of an operation: one `Op`, and nothing anywhere else."""

from __future__ import annotations

import enum
import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, Protocol

import numpy as np

from ..ir.types import DType
from ..records import record
from .vec import Table, Vec

Formula = Callable[..., Vec]


class Bounded(Protocol):
    """What an op's rules may ask of an operand."""

    low: int
    high: int
    dtype: DType
    is_array: bool


class Kind(enum.Enum):
    ELEMENTWISE = enum.auto()  # on scalars, or on arrays with broadcasting
    REDUCTION = enum.auto()
    SCAN = enum.auto()  # the running totals of a reduction
    FILTER = enum.auto()  # keeps some elements, in C order
    VIEW = enum.auto()
    REGION = enum.auto()  # owns a region
    OTHER = enum.auto()

    __hash__ = object.__hash__  # an enum's own is written in Python


COMPUTING = frozenset({Kind.ELEMENTWISE, Kind.REDUCTION, Kind.SCAN, Kind.FILTER})


# What any operation that computes may say of itself.
_OF_COMPUTING = (
    "errors",  # what a floating-point error leads to: "warn" or "check". Without it, nothing.
    "through",  # the function of NumPy's that a warning names
    "speculation",  # the `Cause` that its failure refutes
    "any_order",  # it is a sum of floats, or a step of one, that may be added in any order
    "unbounded",  # it is arithmetic on Python's own integers
    "aligned",  # its operands must be, for it to have NumPy's bits
    "long_rows",  # fusion must not give it short ones
    "pays",  # it makes its graph worth compiling
)


def _unbounded(*operands: Any) -> tuple[Any, Any]:
    return -math.inf, math.inf


def _no_formula(*operands: Any) -> Any:
    raise NotImplementedError("this operation is not elementwise")


@record
class Op:
    name: str
    kind: Kind
    arity: int | None = None
    reference: Callable[..., Any] = _no_formula  # in NumPy; raises where the operation fails
    formula: Formula = _no_formula  # over `Vec`s
    kinds: str = "biufc"  # the kinds of dtype that the formula takes
    converts: bool = False  # the reference and the formula also take the result's dtype
    cost: int = 1  # for an element, in additions
    warns: bool = False  # finite operands can give infinity or NaN, which NumPy reports
    propagates: tuple[int, ...] = ()  # operands whose infinity or NaN always shows in the result
    harmless: float = 1  # with this for every operand, it neither warns nor fails
    fails: Formula | None = None  # true for operands that are left to CPython
    fails_on: str = "iu"
    safe: Callable[..., bool] = lambda *operands: False  # these operands cannot make it fail
    interval: Callable[..., tuple[Any, Any]] = _unbounded  # of the true result, for integers
    c_name: str = ""  # of a transcendental function
    approximation: Formula | None = None  # of a transcendental function, faster than NumPy's loop
    combine: Op | None = None  # of a reduction or a scan
    identity: Callable[[DType], Any] = _no_formula  # of a reduction or a scan
    needs_elements: bool = False  # NumPy rejects this reduction of nothing
    in_order: str = ""  # the kinds of dtype whose elements must be combined one after another
    has_table: bool = False  # its first operand is not broadcast, but accessed at computed indices
    needs: str = ""  # the names of the attributes that its nodes must have
    takes: str = ""  # and of the others that they may have, besides those of its kind
    ends_region: bool = False
    is_loop: bool = False
    is_bookkeeping: bool = False  # it does none of the user's work, so a fast path leaves it out

    @functools.cached_property
    def computes(self) -> bool:
        """Whether all that it does is to compute a new value from its operands."""
        return self.kind in COMPUTING

    @functools.cached_property
    def attributes(self) -> frozenset[str]:
        return frozenset([*self.needs.split(), *self.takes.split(), *_OF_COMPUTING * self.computes])

    def compute(self, operands: Sequence[Any], dtype: DType) -> Any:
        return self.reference(*operands, dtype) if self.converts else self.reference(*operands)

    def lower(self, operands: Sequence[Vec | Table], dtype: DType) -> Vec:
        return self.formula(*operands, dtype) if self.converts else self.formula(*operands)


OPS: dict[str, Op] = {}
UFUNCS: dict[Any, Op] = {}


def define(name: str, kind: Kind, arity: int | None = None, **facts: Any) -> Op:
    assert name not in OPS, name
    op = OPS[name] = Op(name, kind, arity, **facts)
    return op


def elementwise(name: str, arity: int, reference: Any, formula: Formula, **facts: Any) -> Op:
    return define(name, Kind.ELEMENTWISE, arity, reference=reference, formula=formula, **facts)


def ufunc(function: np.ufunc, formula: Formula, kinds: str = "biufc", **facts: Any) -> Op:
    """Enter a ufunc. NumPy decides its dtypes, and loops of other kinds are host operations."""
    op = elementwise(function.__name__, function.nin, function, formula, kinds=kinds, **facts)
    UFUNCS[function] = op
    return op


def by_kind(**formulas: Formula) -> Formula:
    """Choose a formula by the kind of the first operand: `by_kind(iu=..., f=...)`."""
    table = {kind: formula for kinds, formula in formulas.items() for kind in kinds}
    return lambda *operands: table[operands[0].kind](*operands)
