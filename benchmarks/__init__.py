"""Check and time kernels under NumPy, pijit and their peers: ``python -m benchmarks``."""
