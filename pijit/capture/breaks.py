"""Every reason for a graph break, with what the user can do about it."""

from __future__ import annotations

import dis
import enum
import itertools
from types import CodeType
from typing import TYPE_CHECKING

from ..backend.records import frozen
from ..directives import DISABLED

if TYPE_CHECKING:
    from ..guards.checks import Guard

if TYPE_CHECKING:
    from .symbols import Mutable

MAX_CODE_BYTES = 40_000
MAX_NODES = 4000
# Instructions that one capture may trace, with those taken back; and more for each of its own.
MAX_TRACED, TRACES_PER_INSTRUCTION = 40_000, 10
MAX_INLINE_DEPTH = 12
MAX_NESTING = 60
MAX_UNROLLED = 64
MAX_UNROLLED_OBJECTS = 6  # that are alike, and hold only data
SHORT_LOOP = 16  # iterations that are unrolled sooner than give up knowing a type or a key
MAX_ALTERNATIVES = 4
MAX_OBJECT_ALTERNATIVES = 6  # besides those: objects from outside, which cost only a tag
MAX_VERSIONS = 8
MAX_OBJECT_DEPTH = 10
MAX_RECURSIVE_CALLS = 48

OPTIMIZED, SUSPENDS = 0x1, 0x20 | 0x80 | 0x100 | 0x200  # flags of code, as in `inspect`
_OUTSIDE = "move it out of the hot code"


class Reason(enum.Enum):
    INSTRUCTION = "{} is not compiled", _OUTSIDE
    FORMATTING = "text is formatted by Python", "format only when there is something to show"
    CALL = "the call to {} runs in Python", _OUTSIDE
    ARGUMENTS = "{} is not compiled with these arguments", "use its plainest form"
    ATTRIBUTE = "the attribute {} cannot be read without Python", "read it once, into a local"
    STORE = "the assignment to {} runs in Python", "work on a local, and assign it at the end"
    OPERANDS = "{} is not compiled for {}", "use plain NumPy arrays of numbers"
    ITERATION = "a loop over {} runs in Python", "loop over a range or an array"
    NOT_CONSTANT = "{} must be known when the code is compiled", "keep it fixed, or use an array"
    MIXED = "a container of any length holds items of several kinds", "keep them to one type"
    ESCAPED = "{} belongs to an object that only Python can look into by now", "read it earlier"
    UNKNOWN = "what Python has given is of no one kind", "have it give numbers or arrays"
    UNSTABLE = "a variable takes too many forms", "give each variable one type and rank"
    RAISES = "this line is left to Python because it may raise: {}", "check its operands"
    UNDERFLOW = "errstate asks for underflow, which only NumPy detects", "set under='ignore'"
    ERROR_HANDLER = "errstate asks for errors to call a function", "have them warn or raise"
    RECURSION = "the call to {} is recursive or too deep to inline", "it is compiled by itself"
    TOO_LARGE = "the graph has reached its limit of {}", "it is compiled in several parts"
    TOO_LONG = f"{{}} has more than {MAX_CODE_BYTES:,} bytes of bytecode", "split it up"
    RESIZES = "{} resizes an array in place, which counts its references", "use np.resize"
    COUNTS_REFERENCES = "{} counts the references to an object", _OUTSIDE
    EFFECT = "what NumPy calls for each element has an effect", "write the loop out"
    TOO_INTRICATE = "tracing it took more than {:,} steps", "move its inner loops into functions"
    TOO_DEEP = "branches and loops are nested {} deep", "it is compiled in several parts"
    AFTERMATH = "the end of a block that an earlier break was in runs in Python", "remove that"
    DEATH = "an object whose finaliser may run is let go in Python", "nothing needs to change"
    LOOP = "the loop is compiled by itself", "nothing needs to change"
    REQUESTED = "{} asks for Python", "remove it to compile through"
    RECOMPILES = (
        f"compiled {MAX_VERSIONS} times, and last because it no longer held that {{}}",
        "call it with fewer kinds of argument",
    )
    RESTLESS = "in each iteration it no longer held that {}", "loop over a range or an array"
    DECLINED = "{}", "the code runs plainly"
    OVERDRAWN = "compiling has taken more than the run so far pays for", "it is tried again later"
    COSTLY = "it is too large to pay in so short a run", "put @pijit on it to compile it at once"
    BRIEF = "it is too brief to pay for the break at {}", "remove that"
    UNPROMISING = "with breaks and no arrays it would hardly pay in so short a run", "try @pijit"
    NO_GAIN = (
        "it has no loop or array arithmetic that compiling would speed up",
        "leave it as it is",
    )
    SLOWER = "compiled code took {:.1f} times as long as plain code", "nothing needs to change"
    STORM = "compiled code was left too often to pay", "remove the breaks or errors in this code"


class Unsupported(Exception):
    """The current instruction is left to CPython.

    No frame that raises one may keep it in a variable. That cycle would hold the user's objects.
    """

    def __init__(self, reason: Reason, *details: object) -> None:
        super().__init__(reason.value[0].format(*details))
        self.reason, self.details = reason, details


def is_traceable(code: CodeType) -> bool:
    """Whether a call of it can be where compiled code is entered."""
    return code.co_flags & (OPTIMIZED | SUSPENDS) == OPTIMIZED and id(code) not in DISABLED


def refusal_of(code: CodeType) -> Unsupported | None:
    """Why none of a function can be compiled."""
    if len(code.co_code) > MAX_CODE_BYTES:
        return Unsupported(Reason.TOO_LONG, code.co_qualname)
    if "resize" in code.co_names and _resizes_what_it_borrows(code):
        return Unsupported(Reason.RESIZES, code.co_qualname)
    return None


def _resizes_what_it_borrows(code: CodeType) -> bool:
    """From 3.14 NumPy counts on the receiver being borrowed, unless it is told not to check. A
    resumed frame owns its operands."""
    calls = unchecked = 0
    for first, then in itertools.pairwise(dis.get_instructions(code)):
        calls += first.opname.endswith("LOAD_FAST_BORROW") and then.argval == "resize"
        unchecked += first.argval is False and then.argval == ("refcheck",)
    return calls > unchecked


class Unroll(Exception):
    """The innermost open loop that has no more iterations than this is to be unrolled."""

    def __init__(self, limit: int) -> None:
        self.limit = limit


class Exhausted(Exception):
    """The site's allowance of tracing is used up."""

    def __init__(self, guards: list[Guard]) -> None:
        self.guards = guards  # of the trace so far


class Retrace(Exception):
    """The site's history has learnt something that changes code which is already traced."""


class Grown(Retrace):
    """A container that traced code made has to be live, from before the loops that are younger."""

    def __init__(self, container: Mutable) -> None:
        self.container = container


@frozen
class Break:
    """A place where compiled code hands over to Python."""

    filename: str
    lineno: int
    reason: str
    hint: str

    @classmethod
    def of(cls, problem: Unsupported, filename: str, lineno: int) -> Break:
        return cls(filename, lineno, str(problem), problem.reason.value[1])

    def __str__(self) -> str:
        return f"{self.filename}:{self.lineno}: {self.reason} ({self.hint})"
