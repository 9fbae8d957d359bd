"""The releases of other packages that the compiler can vouch for.

An installer checks them only when it installs pijit. A later Numba, say, may replace llvmlite.
"""

from __future__ import annotations

import functools
import importlib
import itertools
import os
import sys
from importlib.machinery import PathFinder

from .faults import warn
from .options import Options

# How their versions begin. llvmlite's library changes its functions' arguments between series.
SERIES = {"numpy": "2.", "llvmlite": "0.50."}
# What compiling imports of the standard library, and NumPy may not have.
STANDARD = (
    "array",
    "bisect",
    "cmath",
    "codeop",
    "copy",
    "dataclasses",
    "heapq",
    "mmap",
    "threading",
    "traceback",
    "zlib",
)


def are_met(options: Options) -> bool:
    needs_llvm = options.target in ("llvm", "cuda")
    return (
        _has_standard_library() and _is_known("numpy") and (not needs_llvm or _is_known("llvmlite"))
    )


@functools.cache
def _has_standard_library() -> bool:
    """A script that is called `bisect.py`, say, would be run again by an import."""
    standard = os.path.dirname(os.__file__)
    folders = list(itertools.takewhile(standard.__ne__, sys.path)) if standard in sys.path else []
    for name in STANDARD:
        spec = None if name in sys.builtin_module_names else PathFinder.find_spec(name, folders)
        if (
            spec
            and spec.origin
            and getattr(sys.modules.get(name), "__file__", spec.origin) == spec.origin
        ):
            warn(f"pijit needs Python's {name}, which {spec.origin} hides, so code runs plainly")
            return False
    return True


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
