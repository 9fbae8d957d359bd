"""Random draws, from a generator or from `np.random`'s own."""

from __future__ import annotations

from ..breaks import Reason, Unsupported
from ..context import Context
from ..symbols import Array, Object, Symbol
from . import host


def draw(
    context: Context,
    generator: Object | None,
    name: str,
    positional: list[Symbol],
    keywords: dict[str, Symbol],
) -> Symbol:
    effect = _effect(name, positional)
    if generator:
        return host.call(context, generator, positional, keywords, method=name, effect=effect)
    return host.call(context, f"np.random.{name}", positional, keywords, effect=effect)


def _effect(name: str, positional: list[Symbol]) -> str:
    if not name.endswith("shuffle"):
        return "random"
    if not (positional and isinstance(positional[0], Array)):
        raise Unsupported(Reason.ARGUMENTS, "shuffle")  # the host is given a copy of a list
    return "write"
