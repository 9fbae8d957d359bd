"""What decides the last bits of this process's NumPy, for the key of a stored capture.

Exact mode proves how NumPy computes before it relies on that. The proofs hold in any process that
has the same NumPy, takes the same branches for its processor, and calls the same BLAS kernels.
"""

from __future__ import annotations

import functools
import importlib
import os
from typing import Any

import numpy as np

# BLAS libraries choose their kernels by these, or else by the processor.
_VARIABLES = (
    "OPENBLAS_CORETYPE",
    "MKL_CBWR",
    "MKL_ENABLE_INSTRUCTIONS",
    "BLIS_ARCH_TYPE",
    "FLEXIBLAS",
)


@functools.cache
def fingerprint() -> bytes:
    """Another BLAS may be put in under the same NumPy, and only its results can tell."""
    core: Any = importlib.import_module("numpy._core._multiarray_umath")
    status = os.stat(core.__file__)
    features = [name for name, is_used in core.__cpu_features__.items() if is_used]
    facts = (
        np.__version__,
        status.st_size,
        status.st_mtime_ns,
        features,
        [*map(os.getenv, _VARIABLES)],
    )
    results = []
    with np.errstate(all="ignore"):
        for dtype in (np.float32, np.float64):
            numbers = (1 / np.arange(3, 131)).astype(dtype)
            for side in (2, 3, 4, 8):
                a, b = numbers[: 2 * side * side].reshape(2, side, side)
                results += [a @ b, a @ b.T, a @ b[0], a[0] @ b, a[0] @ b[0]]
    return b"".join([repr(facts).encode(), *(result.tobytes() for result in results)])
