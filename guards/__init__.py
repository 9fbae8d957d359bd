"""Guards: where a value came from, what is assumed of it, and the C table that tests both."""
