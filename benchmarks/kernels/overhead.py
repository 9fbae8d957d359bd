"""Array code so small that the cost of a call, or of the first one, is all there is to see."""

import numpy as np

from benchmarks.kernel import Array, kernel


@kernel(lambda rng: (rng.random(8), rng.random(8)))
def six_operations_tiny(x: Array, y: Array) -> Array:
    return (x * y + 2.0 * x - y) / (y + 1.0)


@kernel(lambda rng: (rng.random(1000), rng.random(1000)))
def ten_operations(x: Array, y: Array) -> Array:
    """Small enough that its first call is all imports and compilation."""
    radius = np.sqrt(x * x + y * y)
    return np.exp(-radius) * (x - y) / (radius + 1.0)
