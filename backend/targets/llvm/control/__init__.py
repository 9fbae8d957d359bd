"""Loops, the short cuts that take many passes at once, and what jumps and exits pass on."""
