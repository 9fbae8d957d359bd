"""What guards make of other libraries' objects, as the functions of `sources.Image`."""

from __future__ import annotations

import sys
import threading
from typing import Any

import numpy as np


def only_backend(function: Any) -> type | None:
    """The class that a function of `scipy.fft` hands its calls to, if that is SciPy's own and this
    thread has no other."""
    cls = type(function)
    if cls.__name__ != "_Function" or cls.__module__ != "uarray":
        return None
    try:
        own: type = sys.modules["scipy.fft._backend"]._ScipyBackend
        domains, scoped, _ = sys.modules["scipy._lib._uarray"].get_state()._pickle()
    except (AttributeError, KeyError):
        return None
    is_alone = domains == {function.domain: ((own, False, False), [], True)}
    return own if is_alone and not any(map(any, scoped.values())) else None


def threads_attributes(local: threading.local) -> dict[str, Any]:
    return local.__dict__


def bits_of_halves(halves: Any) -> Any:
    """Of a `float16` array or number. A number's are an int, which rechecks compare by value."""
    bits = halves.view(np.uint16)
    return bits if type(bits) is np.ndarray else int(bits)
