"""Tells the user's code from that of the packages that it uses."""

from __future__ import annotations

import functools
import re
from types import CodeType

from .options import included_modules


@functools.lru_cache(1024)
def package_of(filename: str) -> str | None:
    """The top-level name of an installed package or module."""
    found = re.match(r".*/(?:site|dist)-packages/([^/.]*)", filename)
    return found[1] if found else None


def is_foreign(code: CodeType, home: str) -> bool:
    """Whether it is of another installed package than the file `home`, and was not asked for.

    Following graph breaks through such code costs hundreds of captures, and seldom gains.
    """
    package = package_of(code.co_filename)
    if package is None or package == package_of(home):
        return False
    return all(name.partition(".")[0] != package for name in included_modules())
