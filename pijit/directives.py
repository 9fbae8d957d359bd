"""What `disable` and `fullgraph` share with the tracer, which is imported only when needed."""

from __future__ import annotations

import weakref
from types import CodeType

# By address. A set would keep only the first of two equal ones, and forget both when that dies.
DISABLED: weakref.WeakValueDictionary[int, CodeType] = weakref.WeakValueDictionary()


class GraphBreakError(Exception):
    """A function that was decorated with `fullgraph=True` has a graph break."""
