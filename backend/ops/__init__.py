"""The op table. Importing a family's file enters its operations."""

from . import arithmetic, logic, python, reductions, structure, transcendental  # noqa: F401
from .table import OPS, UFUNCS, Kind, Op

__all__ = ["OPS", "UFUNCS", "Kind", "Op"]
