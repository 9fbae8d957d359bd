"""Targets that print the loop IR as Numba source."""
