"""The `cuda` target: kernels on a GPU, driven by the `llvm` target's machine code.

This module imports nothing, so that options and guards can use its neighbours cheaply.
"""
