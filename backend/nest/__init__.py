"""The loop nest of a kernel: its IR, its transformations and its schedule."""
