"""What the emitter, LLVM's driver and the loaders all know of a module's functions."""

import enum

ENTRY = "entry"  # the one that the runtime calls


class Effort(enum.IntEnum):
    """How hard LLVM works on one. `codegen.c` knows the numbers."""

    NONE = 0
    VECTORS = 1  # kernels are written vectorised, and need only registers
    LOOPS = 2  # loops of scalars repay the simplification pipeline, which doubles the time
