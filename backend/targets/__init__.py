"""Targets: each turns a graph into a callable program."""
