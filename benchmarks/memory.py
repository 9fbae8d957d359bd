"""Resident memory, from Linux's accounts of this process. Elsewhere the figures are None."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.kernel import Arguments, Function

PROCESS = Path("/proc/self")
# Commands of /proc/self/clear_refs; see proc(5).
CLEAR_REFERENCED, CLEAR_SOFT_DIRTY, RESET_PEAK = "1", "4", "5"


def settle_allocator() -> None:
    """Free one large block, as a program that has run for a while has done.

    Until then glibc hands freed temporaries back to the system and faults them in again, which
    makes NumPy several times slower on some kernels, and would flatter every compiler.
    """
    np.empty(30_000_000, np.uint8)


def reset_peak() -> bool:
    return _command(RESET_PEAK)


def peak_bytes() -> int | None:
    return _status_bytes("VmHWM") if (PROCESS / "status").exists() else None


def call_with_extra_bytes(function: Function, arguments: Arguments) -> tuple[Any, int | None]:
    """A call's result, and the memory it used beyond its arguments and that result.

    Growth of the resident set would miss a temporary that a pool or malloc kept from an earlier
    call. So this counts the pages that the call touched and that are still mapped, whoever owns
    them, and adds those it gave back. Huge pages blur the figure by up to 2 MB an array.
    """
    # Clearing the soft-dirty bits flushes the TLB, whose hits would not mark a page again.
    if not (_command(CLEAR_REFERENCED) and _command(CLEAR_SOFT_DIRTY) and reset_peak()):
        return function(*arguments), None
    for array in _arrays(arguments):
        if isinstance(array, np.ndarray):
            np.count_nonzero(array)  # All of it is subtracted below, so all must be touched.
    result = function(*arguments)
    given_back = _status_bytes("VmHWM") - _status_bytes("VmRSS")
    touched = _referenced_anonymous_bytes()
    operands = {id(array): array for array in _arrays((arguments, result))}.values()
    expected = sum(int(array.size * array.dtype.itemsize) for array in operands)
    return result, max(0, touched + given_back - expected)


def _arrays(value: Any) -> Iterator[Any]:
    if isinstance(value, (tuple, list)):
        for item in value:
            yield from _arrays(item)
    elif hasattr(value, "dtype"):
        yield value


def _command(command: str) -> bool:
    try:
        (PROCESS / "clear_refs").write_text(command)
    except OSError:
        return False
    return True


def _status_bytes(field: str) -> int:
    return 1024 * int((PROCESS / "status").read_text().partition(f"{field}:")[2].split()[0])


def _referenced_anonymous_bytes() -> int:
    # Line by line, because the whole table is large enough to show in its own figures.
    total, anonymous = 0, False
    with (PROCESS / "smaps").open() as table:
        for line in table:
            fields = line.split()
            if not fields[0].endswith(":"):
                anonymous = fields[4] == "0"  # The mapping's inode.
            elif anonymous and fields[0] == "Referenced:":
                total += 1024 * int(fields[1])
    return total
