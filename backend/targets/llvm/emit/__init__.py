"""Writes a kernel as vector code, as its schedule says. Nothing here chooses a transformation."""
