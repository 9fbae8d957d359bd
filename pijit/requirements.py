"""The releases of other packages that the compiler can vouch for.

An installer checks them only when it installs pijit. A later Numba, say, may replace llvmlite.
"""

from __future__ import annotations

import functools
import importlib

from .faults import warn
from .options import Options

# How their versions begin. llvmlite's library changes its functions' arguments between series.
SERIES = {"numpy": "2.", "llvmlite": "0.50."}


def are_met(options: Options) -> bool:
    needs_llvm = options.target in ("llvm", "cuda")
    return _is_known("numpy") and (not needs_llvm or _is_known("llvmlite"))


@functools.cache
def _is_known(package: str) -> bool:
    try:
        found = importlib.import_module(package).__version__
    except ModuleNotFoundError:
        found = "none"
    if not (is_known := found.startswith(SERIES[package])):
        wanted = f"{package}=={SERIES[package]}*"
        warn(f"pijit needs {wanted} and has found {found}, so code runs plainly")
    return bool(is_known)
