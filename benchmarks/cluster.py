"""The same functions on a local Dask cluster, plain and decorated: `python -m benchmarks.cluster`.

The blocks are in the workers' memory before the clock starts, and the result stays there.
"""

import argparse
import functools
import os
import tempfile
import time
from collections.abc import Callable
from typing import Any

import dask.array as da
import numpy as np
from distributed import Client, LocalCluster, wait

from pijit import pijit, stats

STEPS = 20
ROW = "{:<14}{:>9}{:>12}{:>9}{:>10}"


def diffuse(block: Any) -> Any:
    old, new = block.copy(), block.copy()
    for _ in range(STEPS):
        around = old[:-2, 1:-1] + old[2:, 1:-1] + old[1:-1, :-2] + old[1:-1, 2:]
        new[1:-1, 1:-1] = 0.6 * old[1:-1, 1:-1] + 0.1 * around
        old, new = new, old
    return old


def haversine(block: Any) -> Any:
    latitude, longitude = block - 0.5, 2 * block
    across = np.cos(latitude) * np.cos(0.7) * np.sin((longitude - 0.2) / 2) ** 2
    return 12742 * np.arcsin(np.sqrt(np.sin((latitude - 0.7) / 2) ** 2 + across))


JOBS: dict[str, tuple[Callable[..., Any], dict[str, Any]]] = {
    "map_blocks": (haversine, {}),
    "map_overlap": (diffuse, {"depth": STEPS, "boundary": "periodic"}),
}


def timed(apply: Callable[..., Any], function: Callable[..., Any]) -> tuple[float, Any]:
    """Dask would find the results of an earlier run, so each has a name of its own."""
    start = time.perf_counter()
    result = apply(function, name=f"run-{start}").persist()
    wait(result)
    return time.perf_counter() - start, result


def row(name: str, blocks: Any, repeats: int) -> str:
    function, options = JOBS[name]
    apply = functools.partial(getattr(blocks, name), meta=blocks, **options)
    compiled = pijit(function)
    first, result = timed(apply, compiled)
    if not da.allclose(result, timed(apply, function)[1], rtol=1e-13, atol=0).compute():
        raise SystemExit(f"{name}: the results differ")
    runs = [[timed(apply, each)[0] for each in (function, compiled)] for _ in range(repeats)]
    plain, steady = np.min(runs, axis=0)
    return ROW.format(
        name, *(f"{t:.2f} s" for t in (plain, first, steady)), f"{plain / steady:.1f}x"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workers", type=int, default=2, help="processes of one thread each")
    parser.add_argument("--size", type=int, default=2000, help="of each side, cut into four")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as cache:
        os.environ["PIJIT_CACHE_DIR"] = cache
        cluster = LocalCluster(
            n_workers=options.workers,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
        )
        with cluster, Client(cluster) as client:
            shape = options.size, options.size
            blocks = da.random.default_rng(0).random(shape, chunks=options.size // 4).persist()
            wait(blocks)
            print(ROW.format("", "NumPy", "first run", "steady", "speed-up"))
            for name in JOBS:
                print(row(name, blocks, options.repeats))
            captures = [counts.captures for counts in client.run(stats).values()]
            print(f"Graphs compiled in each worker, for {len(JOBS)} functions: {captures}")


if __name__ == "__main__":
    main()
