"""Programs that must behave the same with and without a JIT.

Each ``case_*(jit)`` function returns all it observed, expected exceptions included. It is marked
``@native`` if it must reach machine code, and otherwise ``@interpreted(reason)``.
"""
