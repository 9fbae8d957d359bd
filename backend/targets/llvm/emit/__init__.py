"""A kernel's loop nest as vector code, and the tasks that threads share."""
