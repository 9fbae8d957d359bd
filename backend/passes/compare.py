"""Has NumPy repeat what machine code computes, for PIJIT_VERIFY.

A comparison follows each kernel and each run of scalar operations. It takes all their results, so
none is fused away, and NumPy computes each from the operands that compiled code had. An error
therefore shows where it arises and nowhere after, and each tolerance is that of one operation.
Host operations and draws are not repeated.
"""

from __future__ import annotations

import itertools
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from ..exits import Cause, Program, Settings
from ..ir.aliases import writes
from ..ir.graph import ABSENT, ONE, Graph, Node, Region, Value, make
from ..ir.layouts import dense_type
from ..ops import Kind
from ..targets import numpy_target

Array = np.ndarray[Any, Any]
_ULPS = 5  # compiled code may be one from the true value, and NumPy four
_GIVE_EITHER_ZERO = ("minimum", "maximum", "fmin", "fmax", "clip")


def compare_with_numpy(graph: Graph, report: Callable[[str], None]) -> None:
    reporter = _Reporter(report)
    for region in [r for r in graph.body.regions() if r.nodes[-1].op.ends_region]:
        nodes, region.nodes = region.nodes, []
        for is_scalar, run in itertools.groupby(nodes, _is_scalar_operation):
            for group in [list(run)] if is_scalar else ([node] for node in run):
                region.nodes += _compared(group, reporter)


def _is_scalar_operation(node: Node) -> bool:
    return node.op.kind is Kind.ELEMENTWISE and bool(node.origins) and node.name != "item"


def _compared(group: list[Node], reporter: _Reporter) -> list[Node]:
    first = group[0]
    if first.body and first.name == "kernel":
        comparison = _Comparison(first.body.nodes, reporter)
        first.body.nodes = list(comparison.with_originals(first.body.nodes))
    elif _is_scalar_operation(first):
        comparison = _Comparison(group, reporter)
    else:
        return group
    saving = make("observe", comparison.outside, function=comparison.save)
    checking = make("observe", comparison.observed, function=comparison.check)
    return [saving, *group, checking] if comparison.outside else [*group, checking]


def _copies(*arrays: Array) -> list[Array]:
    return [array.copy() for array in arrays]


class _Reporter:
    """Tells of a program's first difference."""

    def __init__(self, report: Callable[[str], None]) -> None:
        self.report, self.is_done = report, False

    def differs(self, node: Node, got: Any, want: Any, is_wrong: Array) -> None:
        if self.is_done or not is_wrong.any():
            return
        self.is_done = True
        index = tuple(map(int, np.argwhere(is_wrong)[0]))
        place = next((f"{o.filename}:{o.line}: in {o.function}" for o in node.origins), "<graph>")
        element = f" at {list(index)} ({is_wrong.sum()} of {is_wrong.size} differ)" * bool(index)
        got, want = (np.asarray(x)[index].item() for x in (got, want))
        self.report(f"{place}: {node.name} gave {got!r}{element}, where NumPy gives {want!r}")


class _Comparison:
    def __init__(self, nodes: Sequence[Node], reporter: _Reporter) -> None:
        self.reporter, self.thread = reporter, threading.local()
        self.results = {node.result: node for node in nodes if node.results}
        self.destinations = {node.args[0]: node for node in nodes if writes(node)}
        # What a destination held before: a copy made by the kernel, or else one made before it.
        self.originals = {
            array: make("copy", [array], array.type).result
            for array in self.destinations
            if array in self.results
        }
        self.outside = [array for array in self.destinations if array not in self.originals]
        values = [value for node in nodes for value in node.args + node.results]
        values += [size for value in values for size in value.shape]
        self.observed = [v for v in dict.fromkeys(values) if v.known is None]
        self.observed += self.originals.values()
        self.reference = _reference(self.observed[:], nodes)

    def with_originals(self, nodes: Sequence[Node]) -> Iterator[Node]:
        for node in nodes:
            yield node
            yield from (x.node for v in node.results if (x := self.originals.get(v)) and x.node)

    def save(self, *arrays: Array) -> None:
        self.thread.saved = _copies(*arrays)

    def check(self, *objects: Any) -> None:
        """NumPy starts from the memory that the kernel had. The kernel's own writes then stand."""
        found = dict(zip(self.observed, objects, strict=True))
        if not self.destinations:
            self.check_results(found)
            return
        memory = [found[array] for array in self.destinations]
        compiled = _copies(*memory)
        before = dict(zip(self.outside, vars(self.thread).pop("saved", ()), strict=True))
        before |= {array: found[copy] for array, copy in self.originals.items()}
        try:
            _restore(memory, [before[array] for array in self.destinations])
            self.check_results(found)
            for node, got, want in zip(self.destinations.values(), compiled, memory, strict=True):
                self.reporter.differs(node, got, want, ~_is_same(got, want))
        finally:
            _restore(memory, compiled)

    def check_results(self, found: dict[Value, Any]) -> None:
        outcome, _, *expected = self.reference(*found.values())
        if outcome != Cause.REACHED:
            return  # an error is pending, and CPython will do all this again
        triples = zip(*[iter(expected)] * 3, strict=True)
        for (value, node), (want, terms, total) in zip(self.results.items(), triples, strict=True):
            got = found[self.originals.get(value, value)]
            if got.ndim or not got == want != 0:  # equal scalars are by far the commonest
                want = np.reshape(want, got.shape)
                self.reporter.differs(node, got, want, _is_wrong(node, got, want, terms, total))


def _restore(arrays: Sequence[Array], contents: Sequence[Array]) -> None:
    for array, content in zip(arrays, contents, strict=True):
        array[...] = content


def _repeated(node: Node) -> Node:
    """The same operation with a result of its own, in which reduced axes are kept. An array
    operation's errors are left out: they would only stop the comparison."""
    clone = node.clone()
    if node.is_array_operation:
        clone.attrs.pop("errors", None)
    if node.op.kind is Kind.REDUCTION:
        sizes = enumerate(node.args[0].shape)
        shape = [ONE if axis in node.attrs["axes"] else size for axis, size in sizes]
        clone.result.type = dense_type(node.result.dtype, shape)
    return clone


def _reference(inputs: list[Value], nodes: Sequence[Node]) -> Program:
    """For each result it gives NumPy's value, and then the two `_magnitudes` or nothing."""
    body, expected = [make("checkpoint", number=1)], []
    for node in map(_repeated, nodes):
        magnitudes = _magnitudes(node)
        body += [*magnitudes, node]
        for result in node.results:
            expected += [result, *([m.result for m in magnitudes] or [ABSENT, ABSENT])]
    graph = Graph(Region(inputs, [*body, make("exit", expected, number=0)]))
    return numpy_target.build(graph, Settings(), lambda *observed: None)


def _magnitudes(node: Node) -> list[Node]:
    """For a sum that may add in another order: the magnitudes of its terms, and their sum."""
    if node.name != "sum" or node.result.dtype.kind not in "fc":
        return []
    terms = make("absolute", node.args, node.args[0].type)
    return [terms, make("sum", terms.results, node.result.type, axes=node.attrs["axes"])]


def _is_same(got: Any, want: Any) -> Any:
    return (got == want) | ((got != got) & (want != want))


def _is_wrong(node: Node, got: Any, want: Any, terms: Any, total: Any) -> Any:
    """Which elements differ by more than the contract allows."""
    is_wrong, kind = ~_is_same(got, want), got.dtype.kind
    if kind not in "fc":
        return is_wrong
    limits = np.finfo(got.dtype)
    is_complex = any(arg.dtype.kind == "c" for arg in node.args)
    with np.errstate(all="ignore"):
        if terms is not None:
            total = total.reshape(got.shape)
            bound = terms.size // max(got.size, 1) * limits.eps * total
            return is_wrong & np.isfinite(total) & ~(abs(got - want) <= bound)
        if node.op.c_name or is_complex:
            is_close = abs(got - want) <= _ULPS * limits.eps * np.maximum(abs(want), limits.tiny)
            is_close &= np.isfinite(want)
            overflowed = is_complex & ~np.isfinite(got) & ~np.isfinite(want)
            return is_wrong & ~is_close & ~overflowed
    if kind == "c" or (node.op.combine or node.op).name in _GIVE_EITHER_ZERO:
        return is_wrong
    return is_wrong | ((got == 0) & (np.signbit(got) != np.signbit(want)))
