"""Turns a loop of independent iterations into array operations with one more axis.

`iteration.py` says whether that is legal, `rules.py` how each operation gains the axis, and
`loops.py` whether it pays, and in chunks of how many iterations.
"""
