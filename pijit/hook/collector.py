"""Keeps the cycle collector out of the compiler's way."""

import contextlib
import gc
from collections.abc import Iterator

_YOUNG_OBJECTS = 200_000  # about 20 MB of them


@contextlib.contextmanager
def rare_collections() -> Iterator[None]:
    """Modules and graphs are made of many objects that stay alive. At the usual threshold those
    would be searched again and again, and would have all of the program's own searched too."""
    usual = gc.get_threshold()
    if not 0 < usual[0] < _YOUNG_OBJECTS:
        yield
        return
    gc.set_threshold(_YOUNG_OBJECTS)
    raised = gc.get_threshold()
    try:
        yield
    finally:
        if gc.get_threshold() == raised:  # unless the program has set its own meanwhile
            gc.set_threshold(*usual)
