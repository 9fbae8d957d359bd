"""Analyses of graphs: iteration domains, dependences and floating-point errors."""
