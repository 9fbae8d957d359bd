"""Keeps the cycle collector out of the compiler's way."""

import contextlib
import gc
from collections.abc import Iterator

from ._hook import is_only_thread

_YOUNG_OBJECTS = 200_000  # about 20 MB of them


@contextlib.contextmanager
def rare_collections() -> Iterator[None]:
    """Modules and graphs are made of many objects that stay alive. At the usual threshold those
    would be searched again and again, and would have all of the program's own searched too.
    A program that runs meanwhile keeps its threshold, or its garbage would pile up."""
    usual = gc.get_threshold()
    if not 0 < usual[0] < _YOUNG_OBJECTS or not is_only_thread():
        yield
        return
    try:
        gc.set_threshold(_YOUNG_OBJECTS)
        yield
    finally:
        if gc.get_threshold() == (
            _YOUNG_OBJECTS,
            *usual[1:],
        ):  # unless the program has set its own meanwhile
            gc.set_threshold(*usual)
