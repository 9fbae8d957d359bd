"""Inputs that are now ints and now floats, now Python's and now NumPy's, or now None. One
version takes them all, by a tag and a flag, as long as that costs only scalar code."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from types import NoneType
from typing import TYPE_CHECKING

import numpy as np

from ..backend.ir.builder import Builder
from ..backend.ir.graph import TRUE, Node, Region, Value, make
from ..backend.ir.types import BOOL, FLOAT64, INDEX, INT64, ScalarType
from ..backend.ops import OPS
from ..guards import checks
from ..guards.sources import ClassOf, Image, Literal, Source
from .breaks import Reason, Unsupported
from .generality import FLOATS, INTEGERS, Generality
from .identity import chosen
from .symbols import NONE, Scalar, Symbol, Unread, Variant, within

if TYPE_CHECKING:
    from .inputs import Inputs


class MixedNumbers:
    def __init__(self, generality: Generality) -> None:
        self._generality = generality
        self._numbers: dict[Value, Source] = {}
        self._tags: dict[Value, Source] = {}  # and flags

    def read(self, inputs: Inputs, number: Unread, classes: frozenset[type]) -> Symbol:
        """The graph takes the object, and starts by taking it apart."""
        source, prologue = number.source, inputs.prologue
        assert source
        names = " or ".join(sorted(cls.__name__ for cls in classes))
        inputs.guard(checks.is_same(Image(ClassOf(source), classes.__contains__), True, names))
        if not self._numbers:  # an int past 64 bits fails
            prologue.append(Node(OPS["checkpoint"], [], [], {"number": 0}))
        parts = [Value(ScalarType(dtype, python=True)) for dtype in (BOOL, BOOL, INT64, FLOAT64)]
        boxed = inputs.as_object(number)
        if is_optional := NoneType in classes:
            is_none, boxed = _zero_for_none(inputs, boxed)
        prologue.append(_call("runtime.split_number(_0)", [boxed], parts))
        is_float, is_numpy, whole, real = map(inputs.unboxed, parts)
        prologue.append(make("cast", [is_none if is_optional else is_float], INDEX))
        tag = prologue[-1].result
        tag.low, tag.high = 0, 1
        self._numbers |= {whole: source, real: source}
        self._tags |= {tag: source, is_numpy: source}
        origins = {issubclass(cls, np.generic) for cls in classes}
        numpy = is_numpy if len(origins) > 1 else origins.pop()
        if is_optional:
            return Variant(tag, {0: Scalar(real, numpy), 1: NONE}, source=source)
        if classes <= FLOATS or classes <= INTEGERS:
            value = real if classes <= FLOATS else whole
            return Scalar(value, numpy, number.example, source=source)
        return Variant(tag, {0: Scalar(whole, numpy), 1: Scalar(real, numpy)}, source=source)

    def reconsider(self, consumed: Sequence[Symbol], problem: Unsupported) -> None:
        """Trace again without those that keep an instruction from being compiled."""
        if not self._numbers or problem.reason in (Reason.CALL, Reason.FORMATTING):
            return
        for part in (part for symbol in consumed for part in within(symbol)):
            if isinstance(part, Variant) and part.source:
                self._generality.fix_classes([part.source])
            is_wanted_whole = part.source or problem.reason is Reason.NOT_CONSTANT
            if isinstance(part, Scalar) and part.value in self._numbers and is_wanted_whole:
                self._generality.fix_classes([self._numbers[part.value]])

    def review(self, nodes: Iterable[Node]) -> None:
        """Trace again without those for whose forms array operations differ, and so cannot fuse."""
        deciders = {value: {source} for value, source in self._tags.items()}
        receivers: dict[Region | None, list[Value]] = {}
        forked: set[Source] = set()
        for node in nodes if deciders else ():
            if node.body:
                receivers[node.body] = node.results
            sources = {source for arg in node.args for source in deciders.get(arg, ())}
            if sources and node.name == "if" and node.body:
                inside = list(node.body.walk())
                forked |= sources if any(map(_works_on_arrays, inside)) else set()
                for jump in (each for each in inside if each.target in receivers):
                    pairs = zip(jump.args, receivers[jump.target], strict=False)
                    deciders |= {new: sources for old, new in pairs if old.known is not None}
            elif sources and not node.body and node.name != "host":
                deciders |= {x: sources for x in node.results if x.is_scalar and x.dtype == BOOL}
        self._generality.fix_classes(forked)


def _call(text: str, operands: list[Value], results: list[Value]) -> Node:
    traits = {"call": text, "effect": "read", "native": "direct", "relaxed": True}
    return Node(OPS["host"], operands, results, traits)


def _zero_for_none(inputs: Inputs, boxed: Value) -> tuple[Value, Value]:
    """Whether an object is None, and a number in any case."""
    none, zero = (inputs.as_object(Symbol(source=Literal(value))) for value in (None, 0.0))
    answer = Value(ScalarType(BOOL, python=True))
    inputs.prologue.append(_call("operator.is_(_0, _1)", [boxed, none], [answer]))
    is_none, builder = inputs.unboxed(answer), Builder(Region(nodes=inputs.prologue))
    return is_none, chosen(builder, [(is_none, zero), (TRUE, boxed)])


def _works_on_arrays(node: Node) -> bool:
    return node.is_array_operation or any(result.is_array for result in node.results)
