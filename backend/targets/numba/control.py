"""Spells jumps in Python, which has only `break` and `continue`.

A block whose jumps all end branches of its own is `if` and `else`. Any other is a `while True`.
A jump through several loops names its target in the variable `going`, and breaks out of each.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

from ...ir.graph import Graph, Node, Region
from .source import Source

_MOST_BRANCHES = 4  # of a plain block, since each is indented further


def _last_jumps(region: Region, block: Region) -> Iterator[Node]:
    """The jumps to a block that end this region, or one of its branches."""
    for node in region.nodes:
        if node.name == "if" and node.body:
            yield from _last_jumps(node.body, block)
        elif node.target is block:
            yield node


class Control:
    def __init__(self, source: Source, graph: Graph) -> None:
        self.source = source
        self.blocks = {node.body for node in graph.walk() if node.name == "block"}
        self._plain: list[Region] = []
        self._loops: dict[Region, dict[Region, None]] = {}  # what is open, and jumps through it
        self._numbers: dict[Region, int] = {}

    @contextlib.contextmanager
    def block(self, region: Region) -> Iterator[None]:
        jumps = [node for node in region.walk() if node.target is region]
        if len(jumps) <= _MOST_BRANCHES and jumps == list(_last_jumps(region, region)):
            self._plain.append(region)
            yield
            self._plain.pop()
        else:
            with self.loop(region, "while True"):
                yield

    def needs_else(self, branch: Region) -> bool:
        """Whether control falls out of an `if` on its way to the end of a plain block."""
        return any(any(_last_jumps(branch, block)) for block in self._plain[-1:])

    @contextlib.contextmanager
    def loop(self, region: Region, header: str) -> Iterator[None]:
        self._loops[region] = {}
        with self.source.under(header):
            yield
        passing = self._loops.pop(region)
        around = next(reversed(self._loops), None)
        if around in passing:
            with self.source.under(f"if going == {self._numbers[around]}"):
                self.source.do("going = 0")
                self.jump(around)
        if further := passing.keys() - {around}:
            assert around
            self._loops[around] |= dict.fromkeys(further)
            with self.source.under("if going"):
                self.source.do("break")

    def jump(self, target: Region, ends_iteration: bool = False) -> None:
        if target in self._plain:
            return
        innermost = next(reversed(self._loops))
        if target is not innermost:
            if not self._numbers:
                with self.source.at_entry():
                    self.source.do("going = 0")
            self._loops[innermost][target] = None
            self.source.do(f"going = {self._numbers.setdefault(target, len(self._numbers) + 1)}")
            self.source.do("break")
        elif target in self.blocks:
            self.source.do("break")
        elif not ends_iteration:
            self.source.do("continue")
