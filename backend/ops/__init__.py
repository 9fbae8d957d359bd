"""The op table. Importing a family's file enters its operations."""

from . import (  # noqa: F401
    arithmetic,
    fused,
    halves,
    indexing,
    logic,
    python,
    reductions,
    structure,
    transcendental,
)
from .reductions import REDUCTIONS, SCANS
from .table import OPS, UFUNCS, Kind, Op

__all__ = ["OPS", "REDUCTIONS", "SCANS", "UFUNCS", "Kind", "Op"]
