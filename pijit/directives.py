"""What `disable` and `fullgraph` share with the tracer, which is imported only when needed."""

from __future__ import annotations

import weakref
from types import CodeType

DISABLED: weakref.WeakSet[CodeType] = weakref.WeakSet()


class GraphBreakError(Exception):
    """A function that was decorated with `fullgraph=True` has a graph break."""
