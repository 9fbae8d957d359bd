"""Targets: each turns a graph into a callable program."""

# Each target's module, which is imported when first used, and whether it takes lowered graphs.
TARGETS = {"llvm": (".llvm", True), "numpy": (".numpy_target", False), "numba": (".numba", True)}
