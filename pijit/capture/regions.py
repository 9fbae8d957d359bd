"""The places that traced code can jump to."""

from __future__ import annotations

from ..backend.ir.graph import Node, Region
from ..backend.records import field, record
from .flow import Point, Structure
from .renaming import Names
from .state import State


@record
class Label:
    """A region that jumps may name, and the state at each of those jumps."""

    region: Region = field(default_factory=Region)
    arrivals: list[tuple[Node, State]] = field(default_factory=list)
    names: Names | None = None  # of a loop's header

    def region_ending_in(self, jump: Node) -> Region:
        return next(region for region in self.region.regions() if region.nodes[-1] is jump)


@record
class Activation:
    """One frame's place in its control flow."""

    structure: Structure
    returns: Label | None = None  # None in the outermost frame, where a return is an exit
    yields: Label | None = None  # in a generator
    labels: dict[Point, Label] = field(default_factory=dict)
    is_atomic: bool = False
