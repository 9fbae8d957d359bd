"""What becomes of a bug in pijit."""

from __future__ import annotations

import contextlib
import sys
import warnings
from collections.abc import Iterator

from .backend.errors import BackendError
from .counters import COUNTS
from .directives import GraphBreakError
from .interruptions import interruption_behind, keeping_interruptions
from .options import Environment


@contextlib.contextmanager
def containing_faults() -> Iterator[None]:
    """A bug in pijit costs the user speed and one warning, unless PIJIT_STRICT is set."""
    earlier = sys.exception()
    try:
        with keeping_interruptions():
            yield
    except Exception as error:
        if (interruption := interruption_behind(error, earlier)) is not None:
            raise interruption from None
        if isinstance(error, BackendError | GraphBreakError | RecursionError):
            raise
        COUNTS["internal_errors"] += 1
        if Environment.read().strict:
            raise
        if COUNTS["internal_errors"] == 1:
            message = f"pijit failed to compile some code, which runs plainly instead: {error!r}"
            warn(f"{message}. Set PIJIT_STRICT=1 for a traceback.")


def warn(message: str) -> None:
    """From the program's line. It goes on even where warnings are errors."""
    frame, level = sys._getframe(), 1
    while frame.f_back and str(frame.f_globals.get("__name__")).startswith(
        ("pijit.", "contextlib")
    ):
        frame, level = frame.f_back, level + 1
    with contextlib.suppress(RuntimeWarning):
        warnings.warn(message, RuntimeWarning, stacklevel=level)
