"""The passes that transform loops. They run last, and mostly choose by setting attributes."""
