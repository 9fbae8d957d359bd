"""The passes that transform loops. They run last, and record what they choose as attributes.

A `for` may get one *fast path*: code that takes a chunk of iterations and moves the counter on.
It has no checkpoints. If anything goes wrong it leaves no trace, and the loop takes the next
iteration as usual. The function that shows a fast path to be legal gives a *plan*, which is also
what the emitter asks for.
"""

from __future__ import annotations

from ... import cost
from ...ir.graph import Node
from ...ops.structure import FAST_PATHS


def heading_length(loop: Node) -> int:
    """How many nodes of the body come before a fast path, so that a poll follows each chunk."""
    assert loop.body
    return next(n for n, node in enumerate(loop.body.nodes) if not node.op.is_bookkeeping)


def is_candidate(node: Node) -> bool:
    """Whether it is a loop that may be long, and has no fast path yet."""
    is_long = node.name == "for" and node.args[0].high >= cost.FEWEST_ITERATIONS
    return is_long and node.attrs.keys().isdisjoint((*FAST_PATHS, "in_blocks"))


def polls_first(loop: Node) -> bool:
    assert loop.body
    return all(node.name != "poll" for node in loop.body.nodes[heading_length(loop) :])
