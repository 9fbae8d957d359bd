"""Interception and dispatch: the frame hook, the sites that hold compiled code, and resuming."""
