"""Symbolic execution of bytecode into a graph, guards and snapshots."""
