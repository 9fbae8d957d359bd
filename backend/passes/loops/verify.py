"""Checks that the schedules and fast paths of a graph are legal."""

from __future__ import annotations

import functools
from collections.abc import Callable

from ...ir.aliases import Aliases
from ...ir.graph import Graph, Node
from ...ir.verifier import reject
from ...nest import legality
from ...nest.lower import lower
from ...nest.schedule import InvalidSchedule, Run, parse_schedule
from ...ops.structure import FAST_PATHS
from . import polls_first
from .interchange import interchange_plan
from .parallelize import parallel_plan
from .queue import slicing_of
from .tiled_interchange import tiled_plan
from .vectorize import vector_plan

_PLANS: dict[str, Callable[[Node, Aliases], object]] = {
    "vectorize": vector_plan,
    "interchange": interchange_plan,
    "tiled_interchange": tiled_plan,
    "parallel": parallel_plan,
}


def verify_schedules(graph: Graph) -> None:
    aliases = functools.cache(lambda: Aliases(graph))
    for node in graph.walk():
        if "schedule" in node.attrs and (rule := _of_kernel(node)):
            reject(graph, node, rule)
        for name in filter(node.attrs.__contains__, FAST_PATHS):
            has_place = name == "vectorize" or polls_first(node)
            if not (has_place and _PLANS[name](node, aliases())):
                reject(graph, node, f"its iterations do not allow {name}")
            if not legality.is_width(node.attrs[name]):
                reject(graph, node, f"{name} needs the width of a vector")


def _of_kernel(kernel: Node) -> str | None:
    try:
        schedule, nest = parse_schedule(kernel.attrs["schedule"]), lower(kernel)
    except InvalidSchedule as error:
        return str(error)
    if schedule.run is Run.QUEUE:
        is_plain = schedule.parallel in range(len(nest.loops)) and not schedule.streamed
        if not (is_plain and slicing_of(kernel, nest, schedule.parallel)):
            return "it cannot be cut into slices for the queue"
    return next(legality.violations(nest, schedule), None)
