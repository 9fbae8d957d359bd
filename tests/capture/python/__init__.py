"""Python as people write it: objects, containers, calls and control flow, captured whole."""
