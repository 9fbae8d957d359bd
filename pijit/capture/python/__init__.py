"""The models of Python's objects, operators and functions."""
