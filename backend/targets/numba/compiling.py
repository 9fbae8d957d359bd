"""Has Numba compile a printed module. Only this, and what it imports, needs Numba."""

from __future__ import annotations

from typing import Any

import llvmlite.binding as llvm
import numba
from numba.core.ccallback import CFunc

from ...records import frozen
from ..native.symbols import address_of
from . import memory, pairwise
from .intrinsics import NAMES


def _external(name: str, signature: Any) -> Any:
    """A function of the runtime, or of a library that the process has loaded."""
    llvm.add_symbol(name, address_of(name))
    return numba.types.ExternalFunction(name, signature)


_NAMES = NAMES | {"external": _external, "void": numba.void}
_NAMES |= {name: getattr(memory, name) for name in ("strided", "load", "store", "leave", "reserve")}
_NAMES |= {name: getattr(pairwise, name) for name in ("leaf_at", "add_leaf", "subtree")}
# Numba never frees machine code, so equal graphs had better share theirs.
_compiled: dict[str, list[Any]] = {}


@frozen
class MachineCode:
    functions: list[Any]  # the entry is last
    was_cached: bool

    @property
    def entry(self) -> Any:
        return self.functions[-1]

    def __str__(self) -> str:
        return "\n".join(function._library.get_asm_str() for function in self.functions)


def compiled(text: str) -> MachineCode:
    was_cached = text in _compiled
    if not was_cached:
        exec(compile(text, "<pijit>", "exec"), namespace := dict(_NAMES))
        _compiled[text] = [value for value in namespace.values() if isinstance(value, CFunc)]
    return MachineCode(_compiled[text], was_cached)
