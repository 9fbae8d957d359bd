from collections.abc import Callable, Mapping
from types import CodeType, FunctionType
from typing import Any, TypeAlias

MISSING: object

class Site:
    versions: tuple[Any, ...]
    work: int
    is_resting: bool
    is_timed: bool
    program_time: int
    compiled_runs: int
    compiled_time: int
    plain_runs: int
    plain_time: int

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
    _lookup: Any
    def __new__(cls, function: FunctionType, lookup: object, /) -> Dispatcher: ...
    def __call__(self, *args: Any, **kwargs: Any) -> Any: ...

# A frame's code, offset and globals, and the classes of its variables.
Frame: TypeAlias = tuple[CodeType, int, dict[str, Any], list[type]]

def catch_calls(traps: tuple[tuple[CodeType, Site], ...], /) -> None: ...
def catch_loops(traps: tuple[tuple[CodeType, int, Site], ...], /) -> None: ...
def sample_stacks() -> list[tuple[int, list[Frame]]]: ...
def start_background(function: Callable[[], None], /) -> bool: ...
def join_background() -> None: ...
def restore(local_count: int, resumption: Resumption = ..., /) -> object: ...
def suspend(index: int, local_count: int, depth: int, /) -> object: ...
