"""The decorator's options, and the environment variables that give their defaults."""

from __future__ import annotations

import contextlib
import os
import warnings
from collections.abc import Callable, Collection
from typing import Any, NamedTuple

from .backend.cores import default_thread_count
from .backend.targets import TARGETS

BACKENDS = tuple(TARGETS)
LOG_TOPICS = ("breaks", "guards", "recompiles", "partition", "code", "timing", "summary")
_VARIABLES = (
    "PIJIT",
    "PIJIT_BACKEND",
    "PIJIT_CACHE_DIR",
    "PIJIT_DUMP",
    "PIJIT_EXACT",
    "PIJIT_INCLUDE",
    "PIJIT_LOG",
    "PIJIT_NUM_THREADS",
    "PIJIT_STRICT",
    "PIJIT_VERIFY",
)
_CHOICES: dict[str, tuple[Any, ...]] = {
    "backend": BACKENDS,
    "device": ("cpu", "cuda"),
    "fullgraph": (False, True),
    "dynamic": (None, False, True),
    "exact": (False, True),
}


def _choose(name: str, value: Any, valid: Collection[Any], others: str = "") -> Any:
    if not any(type(value) is type(choice) and value == choice for choice in valid):
        listed = ", ".join(map(repr, valid))
        raise ValueError(f"{name} cannot be {value!r}: it must be one of {listed}{others}")
    return value


def _variable(name: str, default: str, valid: Collection[str]) -> str:
    return str(_choose(name, os.environ.get(name) or default, valid))


def _switch(name: str, default: str = "0") -> bool:
    return _variable(name, default, ("0", "1")) == "1"


def _items(name: str) -> tuple[str, ...]:
    return tuple(filter(None, map(str.strip, os.environ.get(name, "").split(","))))


def included_modules() -> tuple[str, ...]:
    return _items("PIJIT_INCLUDE")


class Environment(NamedTuple):
    enabled: bool
    strict: bool
    compares: bool
    backend: str
    exact: bool | None  # None: whole programs are exact, and decorated functions are not
    topics: frozenset[str]
    dump_folder: str | None
    thread_count: int
    included: tuple[str, ...]  # installed modules that whole-program mode looks into

    @classmethod
    def read(cls) -> Environment:
        topics, included = _items("PIJIT_LOG"), included_modules()
        for name in included:
            if not all(part.isidentifier() for part in name.split(".")):
                raise ValueError(f"PIJIT_INCLUDE cannot have {name!r}: it takes names of modules")
        threads = os.environ.get("PIJIT_NUM_THREADS") or str(default_thread_count())
        if not (threads.isdecimal() and int(threads)):
            raise ValueError(
                f"PIJIT_NUM_THREADS cannot be {threads!r}: it must be a positive integer"
            )
        return cls(
            _switch("PIJIT", "1"),
            _switch("PIJIT_STRICT"),
            _switch("PIJIT_VERIFY"),
            _variable("PIJIT_BACKEND", BACKENDS[0], BACKENDS),
            _switch("PIJIT_EXACT") if os.environ.get("PIJIT_EXACT") else None,
            frozenset(_choose("a topic of PIJIT_LOG", topic, LOG_TOPICS) for topic in topics),
            os.environ.get("PIJIT_DUMP") or None,
            int(threads),
            included,
        )


def check_variable_names() -> None:
    """A misspelt variable is an error. Any other may be the user's own, and gets a warning."""
    for name in os.environ:
        if name.startswith("PIJIT_") and name not in _VARIABLES:
            import difflib

            message = f"{name} is not a variable of pijit's: they are {', '.join(_VARIABLES)}"
            if difflib.get_close_matches(
                name[6:], [known[6:] for known in _VARIABLES], cutoff=0.65
            ):
                raise ValueError(message)
            warnings.warn(message, stacklevel=4)


def _require_numba() -> None:
    """It is found but not imported, since that would also import NumPy before the program does."""
    from importlib.util import find_spec

    with contextlib.suppress(ImportError):
        if find_spec("numba"):
            return
    raise ModuleNotFoundError(
        'The backend "numba" needs Numba: pip install "pijit[numba]"', name="numba"
    )


class Options(NamedTuple):
    backend: str | Callable[..., Any]
    exact: bool
    fullgraph: bool = False
    dynamic: bool | None = None
    device: str = "cpu"

    @classmethod
    def of(cls, given: dict[str, Any], environment: Environment) -> Options:
        for name, value in given.items():
            if name not in _CHOICES:
                raise TypeError(
                    f"pijit has no option {name!r}: its options are {', '.join(_CHOICES)}"
                )
            if name != "backend":
                _choose(name, value, _CHOICES[name])
            elif not callable(value):
                _choose(name, value, BACKENDS, ", or a callable that takes a Graph")
        options = cls(environment.backend, bool(environment.exact))._replace(**given)
        if options.device == "cuda" and given.get("backend", "llvm") not in ("llvm", "numba"):
            raise ValueError(
                f"device='cuda' has its own kernels, and cannot use {options.backend!r}"
            )
        if options.target == "numba" and environment.enabled:
            _require_numba()
        if options.target == "cuda" and environment.enabled:
            from .backend.targets.cuda import devices

            devices.current()
        return options

    @classmethod
    def of_whole_programs(cls, environment: Environment) -> Options:
        """The moment at which code switches over varies, so unless it is exact no run repeats."""
        return cls.of({"exact": environment.exact is not False}, environment)

    @property
    def target(self) -> str | Callable[..., Any]:
        return self.backend if self.device == "cpu" else self.device
