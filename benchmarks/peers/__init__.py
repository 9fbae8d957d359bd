"""Kernels rewritten for a peer that the plain source does not suit, under the kernel's name.

A runner imports its module while the first call is being timed, and nothing else does.
"""
