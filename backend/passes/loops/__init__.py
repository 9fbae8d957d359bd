"""The passes that transform loops. They run last, and record what they choose as attributes.

A `for` may get a *fast path*: code that takes a chunk of iterations and moves the counter on.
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


def has_inner_loop(loop: Node) -> bool:
    return bool(loop.body and any(node.op.is_loop for node in loop.body.walk()))


def is_candidate(node: Node) -> bool:
    """Whether it is a loop that may be long, and has no fast path yet. Vectors of a loop that has
    another inside leave enough work for threads too."""
    is_long = node.name == "for" and node.args[0].high >= cost.FEWEST_ITERATIONS
    taken = node.attrs.keys() & {*FAST_PATHS, "in_blocks"}
    return is_long and (not taken or (taken == {"vectorize"} and has_inner_loop(node)))


def polls_first(loop: Node) -> bool:
    assert loop.body
    return all(node.name != "poll" for node in loop.body.nodes[heading_length(loop) :])
