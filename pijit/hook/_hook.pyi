from collections.abc import Callable, Mapping
from types import FunctionType
from typing import Any

MISSING: object

class Site:
    versions: tuple[Any, ...]
    work: int

class Resumption:
    def __new__(
        cls,
        function: FunctionType,
        runner: FunctionType | None,
        state: list[object],
        pending: Resumption | BaseException | None,
        sites: Mapping[int, Site] | None,
        callees: Callable[[FunctionType], Site | None] | None,
        /,
    ) -> Resumption: ...

class Dispatcher:
    _function: FunctionType
    _lookup: Callable[[FunctionType], Site | None]
    def __new__(
        cls, function: FunctionType, lookup: Callable[[FunctionType], Site | None], /
    ) -> Dispatcher: ...
    def __call__(self, *args: Any, **kwargs: Any) -> Any: ...

def restore(local_count: int, /) -> object: ...
def suspend(index: int, local_count: int, depth: int, /) -> object: ...
