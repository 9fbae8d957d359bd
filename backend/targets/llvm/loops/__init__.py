"""Counted loops, and the fast paths that take many iterations at once."""
