"""What becomes of a bug in pijit."""

from __future__ import annotations

import contextlib
import warnings
from collections.abc import Iterator

from .backend.errors import BackendError
from .counters import COUNTS
from .directives import GraphBreakError
from .options import Environment


def _is_from_signal_handler(error: Exception) -> bool:
    import signal
    import traceback

    codes = [getattr(signal.getsignal(n), "__code__", None) for n in signal.valid_signals()]
    return any(frame.f_code in codes for frame, _ in traceback.walk_tb(error.__traceback__))


@contextlib.contextmanager
def containing_faults() -> Iterator[None]:
    """A bug in pijit costs the user speed and one warning, unless PIJIT_STRICT is set."""
    is_strict = Environment.read().strict
    try:
        yield
    except (BackendError, GraphBreakError, RecursionError):
        raise
    except Exception as error:
        if _is_from_signal_handler(error):
            raise
        COUNTS["internal_errors"] += 1
        if is_strict:
            raise
        if COUNTS["internal_errors"] == 1:
            message = f"pijit failed to compile some code, which runs plainly instead: {error!r}"
            with contextlib.suppress(RuntimeWarning):  # even where warnings are errors
                warnings.warn(
                    f"{message}. Set PIJIT_STRICT=1 for a traceback.", RuntimeWarning, stacklevel=5
                )
