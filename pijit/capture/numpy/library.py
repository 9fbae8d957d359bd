"""Enters the models that most programs never need in the table. It is imported on first use."""

from . import (  # noqa: F401
    borders,
    convolutions,
    diagonals,
    differences,
    einsum,
    joining,
    linalg,
    medians,
    norms,
    ranges,
    windows,
)
