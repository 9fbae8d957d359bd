"""Counts work in nanoseconds of the interpreter's time.

The count paces polling, since compiled code is no slower than the interpreter. It also tells the
front end whether entering compiled code paid for leaving it again.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

from ...accesses import is_brief
from ...exits import ARRAY_WORK, SCALAR_WORK
from ...ir.graph import Node, Region
from ...ir.types import INT64
from ...ops.vec import Vec
from . import Code, Variable

_UNSEEN_BY_PYTHON = ("check", "empty", "exit", "jump")
_TANK = 2**23  # between looks at the clock
_HOST_TOLL = _TANK // 64  # a host operation may take any time, which it does not save
_SAVED_BY: dict[str | None, int] = {
    "twister": SCALAR_WORK,
    "loop": ARRAY_WORK,
    "draw": ARRAY_WORK,
}


class Fuel:
    def __init__(self, code: Code, left: Variable, given: Variable) -> None:
        self.code, self.left, self.given = code, left, given
        for variable in (self.left, self.given):
            variable.set(code.constant(_TANK))
        self.owed = code.constant(0)  # since the last payment; a failure undoes it
        self._brought: dict[Region, list[int]] = {}

    def count(self, node: Node) -> None:
        if node.name == "host" and not is_brief(node):
            for variable in (self.left, self.given):
                variable.set(variable.get() - _HOST_TOLL)
            self.owed += _SAVED_BY.get(node.attrs.get("native"), 0)
        elif not (node.op.is_bookkeeping or node.name in _UNSEEN_BY_PYTHON):
            self.owed += SCALAR_WORK

    def count_kernel(self, kernel: Node, elements: Vec) -> None:
        assert kernel.body
        members = [member for member in kernel.body.nodes if "output" not in member.attrs]
        per_element = -(-sum(member.op.cost + 2 for member in members) // 8)
        self.owed += elements * per_element + ARRAY_WORK * len(members)

    def pay(self, at_least: int = 1) -> None:
        if self.owed.known is None or self.owed.known >= at_least:
            self.spend(self.owed)
            self.owed = self.code.constant(0)

    def bring_to(self, block: Region) -> None:
        """A small debt waits for the end of the block, so that short branches do no counting."""
        self.pay(at_least=ARRAY_WORK)
        self._brought.setdefault(block, []).append(self.owed.known)

    def join(self, block: Region) -> None:
        debts = self._brought.pop(block, [0])
        self.owed = self.code.constant(sum(debts) // len(debts))

    def spend(self, work: Vec) -> None:
        self.left.set(self.left.get() - work)

    def used(self) -> Vec:
        return self.given.get() - self.left.get()

    @contextlib.contextmanager
    def when_due(self, run: Vec) -> Iterator[None]:
        """Run the body if signals and other threads have waited long enough."""
        code = self.code
        with self.when_empty(), code.when(code.call("pijit_is_due", run, result=INT64).ne(0)):
            yield

    @contextlib.contextmanager
    def when_empty(self) -> Iterator[None]:
        self.owed += SCALAR_WORK
        with self.code.when(self.left.get() < 0, rarely=True):
            self.given.set(self.used() + _TANK)
            self.left.set(self.code.constant(_TANK))
            yield
