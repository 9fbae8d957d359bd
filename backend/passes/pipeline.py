"""Every pass, in order."""

from __future__ import annotations

import importlib
from collections.abc import Callable, Sequence

from .. import clock
from ..exits import Observer, Settings
from ..ir.graph import Graph, Node
from ..ir.verifier import verify
from .bounds import drop_needless_tests
from .carried import merge_carried_values
from .components import split_components
from .cse import eliminate_common_subexpressions
from .dead_code import remove_dead_code, remove_unused_checkpoints
from .defer_errors import defer_errors
from .delay_stores import delay_stores
from .effects import order_effects
from .fuse import fuse
from .if_convert import convert_ifs
from .licm import hoist, remove_needless_polls
from .loops.in_place import update_in_place
from .loops.queue import queue_kernels
from .loops.schedule import schedule_kernels
from .masks import avoid_compaction, unmask_private_writes
from .memory import plan_memory
from .partition import check_sums, partition
from .products import fuse_matvecs
from .recycle import recycle_carried_arrays
from .rolls import expand_rolls
from .short_axes import unroll_short_reductions
from .simplify import fold_constants, rewrite_algebra
from .tile_chains import tile_chains
from .unroll import unroll_accumulations
from .updates import rename_updated_temporaries
from .views import sink_views

Pass = Callable[[Graph, Settings], None]


def _plain(run: Callable[[Graph], None]) -> Pass:
    return lambda graph, settings: run(graph)


def _compare(graph: Graph, settings: Settings) -> None:
    if settings.on_difference:
        from .compare import compare_with_numpy

        compare_with_numpy(graph, settings.on_difference)


def _if_any(applies: Callable[[Node], bool], path: str) -> Pass:
    """A pass whose module is imported only once a graph has a node that it is about."""

    def run(graph: Graph, settings: Settings) -> None:
        if any(map(applies, graph.walk())):
            module, _, name = path.rpartition(".")
            getattr(importlib.import_module(f".{module}", __package__), name)(graph, settings)

    return run


def _is_for(node: Node) -> bool:
    return node.name == "for"


def _appends(node: Node) -> bool:
    return node.attrs.get("effect") == "append"


PASSES: dict[str, Pass] = {
    "rolls": _plain(expand_rolls),
    "fold": _plain(fold_constants),
    "dead-code": _plain(remove_dead_code),
    "algebra": _plain(rewrite_algebra),
    "cse": _plain(eliminate_common_subexpressions),
    "updates": _plain(rename_updated_temporaries),
    "masks": _plain(avoid_compaction),
    "unmask": _plain(unmask_private_writes),
    "carried": _plain(merge_carried_values),
    "if-convert": convert_ifs,
    "licm": hoist,
    "polls": _plain(remove_needless_polls),
    "preallocate": _if_any(_appends, "preallocate.preallocate_lists"),
    "batch": _if_any(_is_for, "batching.loops.batch_loops"),
    "products": fuse_matvecs,
    "unroll": unroll_accumulations,
    "components": split_components,
    "short-axes": unroll_short_reductions,
    "bounds": _plain(drop_needless_tests),
    "views": sink_views,
    "effects": _plain(order_effects),
    "delay-stores": _plain(delay_stores),
    "defer-errors": defer_errors,
    "partition": partition,
    "sums": _plain(check_sums),
    "fuse": fuse,
    "compare": _compare,
    "checkpoints": _plain(remove_unused_checkpoints),
    "tile-chains": tile_chains,
    "recycle": _plain(recycle_carried_arrays),
    "memory": _plain(plan_memory),
    "in-place": _plain(update_in_place),
    "vectorize": _if_any(_is_for, "loops.vectorize.vectorize_loops"),
    "interchange": _if_any(_is_for, "loops.interchange.interchange_loops"),
    "tile-sweeps": _if_any(_is_for, "loops.tiled_interchange.tile_sweeps"),
    "parallelize": _if_any(_is_for, "loops.parallelize.parallelize_loops"),
    "queue": queue_kernels,
    "schedule": schedule_kernels,
}

# What every target gets; what only machine code needs; and the choices of how its loops run.
SIMPLIFY = (
    "rolls",
    "fold",
    "carried",
    "dead-code",
    "if-convert",
    "algebra",
    "updates",
    "cse",
    "masks",
    "unmask",
    "licm",
    "polls",
)
LOWER = (
    "preallocate",
    "batch",
    "unroll",
    "components",
    "short-axes",
    "products",
    "bounds",
    "views",
    "effects",
    "delay-stores",
    "defer-errors",
    "partition",
    "sums",
    "fuse",
    "compare",
    "checkpoints",
    "dead-code",
    "tile-chains",
    "recycle",
    "memory",
)
SCHEDULE = (
    "in-place",
    "vectorize",
    "interchange",
    "tile-sweeps",
    "parallelize",
    "queue",
    "schedule",
)
_LEFT_OUT = {
    "numpy": LOWER + SCHEDULE,
    "numba": ("tile-chains", *SCHEDULE[:-1]),
    "cuda": ("preallocate", "batch", "tile-chains", "recycle", "sums", *SCHEDULE),
}


def passes_for(target: str) -> Sequence[str]:
    return [name for name in SIMPLIFY + LOWER + SCHEDULE if name not in _LEFT_OUT.get(target, ())]


def verify_all(graph: Graph) -> None:
    from .loops.verify import verify_schedules  # which only tests and `pijit opt` wait for

    verify(graph)
    verify_schedules(graph)


def run_passes(graph: Graph, names: Sequence[str], settings: Settings, observe: Observer) -> None:
    for name in names:
        start = clock.monotonic()
        PASSES[name](graph, settings)
        observe(name, graph, clock.monotonic() - start)
        if settings.verify:
            verify_all(graph)
