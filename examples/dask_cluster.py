"""A decorated function on a Dask cluster. It travels by cloudpickle, and each worker compiles it
once. This needs `pip install dask distributed`."""

import dask.array as da
import numpy as np
from distributed import Client, LocalCluster

from pijit import pijit, stats

STEPS = 20


@pijit
def diffuse(block):
    old, new = block.copy(), block.copy()
    for _ in range(STEPS):
        around = old[:-2, 1:-1] + old[2:, 1:-1] + old[1:-1, :-2] + old[1:-1, 2:]
        new[1:-1, 1:-1] = 0.6 * old[1:-1, 1:-1] + 0.1 * around
        old, new = new, old
    return old


if __name__ == "__main__":
    plate = np.random.default_rng(0).random((1000, 1000))
    blocks = da.from_array(plate, chunks=250)
    # With `meta`, Dask does not call the function on an empty block to learn its dtype.
    cooled = blocks.map_overlap(diffuse, depth=STEPS, boundary="periodic", meta=blocks)

    with (
        LocalCluster(n_workers=2, host="127.0.0.1", dashboard_address="127.0.0.1:0") as cluster,
        Client(cluster) as client,
    ):
        result = cooled.compute()
        for counts in client.run(stats).values():
            print(f"A worker compiled {counts.captures} graph for {counts.native_calls} blocks.")

    whole = diffuse.__wrapped__(np.pad(plate, STEPS, mode="wrap"))
    assert np.array_equal(result, whole[STEPS:-STEPS, STEPS:-STEPS])
    print("Every bit of the result is NumPy's.")
