"""The array kernels as Numba's users write them: loops, with ``prange`` where passes are
independent. There is a module for each group; a kernel that is absent keeps its plain source.

Inner loops count from zero over views where they can. That proves to LLVM that no index is
negative, which lets it vectorise.
"""
