"""CPython's and NumPy's own tests, with every test function captured: `python -m tests.corpus`."""
