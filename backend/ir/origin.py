"""Source positions. They outlive the graph, and so need none of its imports."""

from __future__ import annotations

from typing import Any

from ..records import field, frozen


@frozen
class Origin:
    """Where in the user's program a node comes from: warnings are issued from there."""

    filename: str
    line: int
    function: str
    globals: dict[str, Any] = field(compare=False)
    sequence: int = 0  # the order in which plain execution would get there
    callers: tuple[tuple[str, int, str], ...] = ()  # file, line and function of each inlined call
    errstate: tuple[tuple[str, str], ...] = ()  # what the user's open errstate blocks override
