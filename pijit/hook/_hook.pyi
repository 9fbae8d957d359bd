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
        callees: Callable[[FunctionType], Site | bool | None] | None,
        /,
    ) -> Resumption: ...

class Dispatcher:
    _function: FunctionType
    _lookup: Any
    def __new__(cls, function: FunctionType, lookup: object, /) -> Dispatcher: ...
    def __call__(self, *args: Any, **kwargs: Any) -> Any: ...

Frame: TypeAlias = tuple[CodeType, int, dict[str, Any]]  # its code, offset and globals

def catch_calls(traps: tuple[tuple[CodeType, Site], ...], /) -> None: ...
def catch_loops(traps: tuple[tuple[CodeType, int, Site], ...], /) -> None: ...
def sample_stacks(wanted: type | None, /) -> list[tuple[int, list[Frame], list[type]]]: ...
def kind_of(value: object, wanted: type | None, /) -> type: ...
def start_background(function: Callable[[], None], /) -> bool: ...
def join_background() -> None: ...
def want_turns(seconds: float | None, /) -> None: ...
def call_soon(function: Callable[[], None], /) -> None: ...
def restore(local_count: int, resumption: Resumption = ..., /) -> object: ...
def suspend(index: int, local_count: int, depth: int, /) -> object: ...
