"""Two custom backends: one looks at the graph and hands it on, and one runs it itself."""

import collections

import numpy as np

from pijit import explain, pijit
from pijit.backend.custom import Values, built_in


def counting(graph):
    """Count the array operations, and leave the rest to pijit."""
    names = [node.name for node in graph.walk() if node.is_array_operation]
    print(dict(collections.Counter(names)))
    return built_in(graph)


def extended(graph):
    """Compute in extended precision, and round only the results."""
    *steps, end = [node for node in graph.body.nodes if node.name != "checkpoint"]
    for node in steps:
        if not isinstance(node.op.reference, np.ufunc) or node.result.dtype.kind != "f":
            raise NotImplementedError(node.name)

    def run(*inputs):
        values = Values(zip(graph.inputs, inputs, strict=True))
        for node in steps:
            operands = [np.longdouble(values[operand]) for operand in node.args]
            values[node.result] = node.op.reference(*operands)
        return end.attrs["number"], *(np.asarray(values[v], v.dtype) for v in end.args)

    return run


def gap(x):
    return np.sqrt(x + 1) - np.sqrt(x)


if __name__ == "__main__":
    x = np.array([1e14, 1e15, 1e16])
    print("NumPy   ", gap(x))
    print("counting", pijit(gap, backend=counting)(x))
    print("extended", pijit(gap, backend=extended)(x))
    print("true    ", 1 / (np.sqrt(x + 1) + np.sqrt(x)))
    print(explain(pijit(lambda x: gap(x).sum(), backend=extended), x).breaks[0].reason)
