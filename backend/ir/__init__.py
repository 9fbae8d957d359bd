"""The graph IR: typed values, nodes and regions, with their text form."""
