"""Compiled versions as plain data, which another process can load without the tracer."""
