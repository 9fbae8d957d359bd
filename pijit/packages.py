"""Tells the user's code from that of the packages that it uses."""

from __future__ import annotations

import functools
import os
import re
import sys
from types import CodeType

from .options import included_modules

OWN_FILES = os.path.join(os.path.dirname(__file__), ""), "<pijit"
_STANDARD = os.path.join(os.path.dirname(os.__file__), ""), "<frozen"


@functools.cache
def _numeric_folders() -> tuple[str, ...]:
    numpy = os.path.dirname(sys.modules["numpy"].__file__ or "")
    return os.path.join(numpy, ""), os.path.join(os.path.dirname(numpy), "scipy", "")


def is_standard(code: CodeType) -> bool:
    """Whether it is Python's own, or pijit's."""
    name = code.co_filename
    return name.startswith(OWN_FILES) or (name.startswith(_STANDARD) and "-packages" not in name)


def is_library(code: CodeType) -> bool:
    """Whether it is that, or NumPy's or SciPy's, and so gets no site when called."""
    return is_standard(code) or code.co_filename.startswith(_numeric_folders())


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
