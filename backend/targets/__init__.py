"""Targets: each turns a graph into a callable program."""

# Each target's module, which is imported when first used.
TARGETS = {"llvm": ".llvm", "numpy": ".numpy_target", "numba": ".numba"}
