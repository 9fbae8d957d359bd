"""Turns a loop of independent iterations into array operations with one more axis.

`iteration.py` says whether that is legal, `rules.py` how each operation gains the axis, and
`profit.py` whether it pays. `loops.py` puts them together, and cuts the iterations into chunks.
"""
