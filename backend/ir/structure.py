"""A graph's structure: all that passes and targets look at, and nothing of where it came from."""

from __future__ import annotations

import marshal
from typing import Any

import numpy as np

from .graph import ABSENT, Constant, Graph, Node, Region, Value
from .origin import Origin

_WITHOUT_SHARING = 2  # later versions of `marshal` tell equal objects from identical ones


class Structure:
    """Graphs with equal `data` compile to the same code. Their `origins` correspond in order.

    Values, regions and origins are numbered as they are met, and described the first time.
    """

    def __init__(self, graph: Graph) -> None:
        self.origins: dict[Origin, int] = {}
        self.texts: dict[str, None] = {}  # of attributes, which may quote the user's program
        self._numbers: dict[Value | Region, int] = {ABSENT: 0}
        self.data = marshal.dumps(self._plain(graph), _WITHOUT_SHARING)

    def _plain(self, part: Any) -> Any:
        if isinstance(part, Value):
            return self._value(part)
        if isinstance(part, Region):
            return self._region(part)
        if isinstance(part, np.dtype):
            return part.num
        if isinstance(part, tuple | list | frozenset):
            return [self._plain(item) for item in part]
        if isinstance(part, int | str):
            return part
        cls = type(part)  # any other than a record has no `__match_args__`, and is an error
        return [cls.__name__, *(self._plain(getattr(part, name)) for name in cls.__match_args__)]

    def _value(self, value: Value) -> Any:
        if type(value) is Constant:
            return value.key
        if value in self._numbers:
            return self._numbers[value]
        self._numbers[value] = len(self._numbers)
        binder = value.binder and self._value(value.binder)
        is_linear = bool(value.form) and (value, 1) not in value.form.terms  # so it cannot wrap
        return [self._plain(value.type), value.low, value.high, binder, is_linear]

    def _region(self, region: Region) -> Any:
        if region in self._numbers:
            return self._numbers[region]
        self._numbers[region] = len(self._numbers)
        return list(map(self._value, region.params)), list(map(self._node, region.nodes))

    def _node(self, node: Node) -> Any:
        for attribute in node.attrs.values():
            if type(attribute) is str:
                self.texts[attribute] = None
        return (
            node.op.name,
            list(map(self._value, node.args)),
            list(map(self._value, node.results)),
            node.attrs,
            node.body and self._region(node.body),
            node.target and self._region(node.target),
            list(map(self._origin, node.origins)),
        )

    def _origin(self, origin: Origin) -> Any:
        return self.origins.setdefault(origin, len(self.origins)), origin.sequence, origin.errstate
