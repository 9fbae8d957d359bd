"""Every pass, in order."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence

from ..exits import Observer, Settings
from ..ir.graph import Graph
from ..ir.verifier import verify
from .bounds import drop_needless_tests
from .carried import merge_carried_values
from .components import split_components
from .cse import share_common_subexpressions
from .dead_code import remove_dead_code, remove_unused_checkpoints
from .defer_errors import defer_errors
from .delay_stores import delay_stores
from .effects import order_effects
from .fuse import fuse
from .if_convert import select_instead_of_branching
from .licm import hoist, remove_needless_polls
from .masks import avoid_compaction, unmask_private_writes
from .memory import plan_memory
from .partition import check_sums, partition
from .products import fuse_matvecs
from .recycle import recycle_carried_arrays
from .rolls import expand_rolls
from .short_axes import unroll_short_reductions
from .simplify import fold_constants, rewrite_algebra
from .tile_chains import run_in_blocks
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


def _preallocate(graph: Graph, settings: Settings) -> None:
    if any(node.attrs.get("effect") == "append" for node in graph.walk()):
        from .preallocate import preallocate_lists

        preallocate_lists(graph, settings)


def _batch(graph: Graph, settings: Settings) -> None:
    if any(node.name == "for" for node in graph.walk()):
        from .batching.loops import batch_loops

        batch_loops(graph, settings)


PASSES: dict[str, Pass] = {
    "rolls": _plain(expand_rolls),
    "fold": _plain(fold_constants),
    "dead-code": _plain(remove_dead_code),
    "algebra": _plain(rewrite_algebra),
    "cse": _plain(share_common_subexpressions),
    "updates": _plain(rename_updated_temporaries),
    "masks": _plain(avoid_compaction),
    "unmask": _plain(unmask_private_writes),
    "carried": _plain(merge_carried_values),
    "if-convert": select_instead_of_branching,
    "licm": hoist,
    "polls": _plain(remove_needless_polls),
    "preallocate": _preallocate,
    "batch": _batch,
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
    "tile-chains": run_in_blocks,
    "recycle": _plain(recycle_carried_arrays),
    "memory": _plain(plan_memory),
}

# What every target gets, and then what only machine code needs.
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
_ONLY_FOR = {
    "preallocate": ["llvm", "numba"],
    "batch": ["llvm", "numba"],
    "tile-chains": ["llvm"],
    "recycle": ["llvm", "numba"],
    "sums": ["llvm", "numba"],
}


def passes_for(target: str) -> Sequence[str]:
    if target == "numpy":
        return SIMPLIFY
    return [name for name in SIMPLIFY + LOWER if target in _ONLY_FOR.get(name, [target])]


def run_passes(graph: Graph, names: Sequence[str], settings: Settings, observe: Observer) -> None:
    for name in names:
        start = time.perf_counter()
        PASSES[name](graph, settings)
        observe(name, graph, time.perf_counter() - start)
        if settings.verify:
            verify(graph)
