"""How a custom backend's compilation ends without a program. Neither is a bug in pijit."""


class BackendError(Exception):
    """A custom backend raised, or gave something other than what the graph calls for."""


class Declined(Exception):
    """A custom backend does not handle this graph, which therefore runs plainly."""
