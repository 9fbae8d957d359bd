"""Chooses the kernels and products that run on the device, and says why each of the rest stays."""

from __future__ import annotations

import functools
from collections.abc import Iterator

from ...cost import TINY
from ...exits import Settings
from ...ir.aliases import Aliases, base_of
from ...ir.graph import Graph, Node, Region, Value
from ...ir.sizes import most_elements
from ...nest.ir import Nest
from ...nest.lower import lower
from . import kernels
from .device import Device
from .teams import is_in_order

_FEWEST_IN_ORDER = 64  # independent runs, each of which takes one thread
_MOST_TOTALS = 24  # each takes up to 2 KB of a block's 48 KB of shared memory
_MOST_PARAMETERS = 256  # each takes up to 16 of a launch's 4,096 bytes
_SMALL = f"it has at most {TINY} elements"


def arrays_of(node: Node) -> list[Value]:
    """Those in memory that a kernel or a host operation reads, writes or makes."""
    if not node.body:
        return [value for value in node.args + node.results if value.is_array]
    own = {value for member in node.body.nodes for value in member.results}
    args = dict.fromkeys(arg for member in node.body.nodes for arg in member.args)
    return [arg for arg in args if arg.is_array and arg not in own]


def _work(region: Region, loop: Node | None = None) -> Iterator[tuple[Node, Node | None]]:
    """Each kernel and each call of an inner loop, with the innermost loop around it."""
    for node in region.nodes:
        if node.name == "kernel" or node.attrs.get("native") == "loop":
            yield node, loop
        elif node.body:
            yield from _work(node.body, node if node.op.is_loop else loop)


class Placement:
    """Work that is too small to pay goes to the device only to be where its arrays are. What
    stays gets the attribute `stays`, which is the reason."""

    def __init__(
        self, graph: Graph, settings: Settings, device: Device, exported: list[Value]
    ) -> None:
        self.settings, self.device = settings, device
        self.texts: dict[Node, tuple[Nest, kernels.Text]] = {}
        self.chosen: set[Node] = set()
        self._storage = functools.cache(Aliases(graph).storage)
        self._used: set[int] = set()
        self.use([value for value in graph.inputs if value in graph.on_device] + exported)
        for node in graph.walk():
            self.use([node.args[position] for position in node.attrs.get("exports", ())])

        work = dict(_work(graph.body))
        reasons = {node: self._obstacle(node) for node in work}
        self._choose([node for node, reason in reasons.items() if not reason])
        busy = {n for n in graph.walk() if n.body and not self.chosen.isdisjoint(n.body.walk())}
        small = [
            n for n, loop in work.items() if reasons[n] == _SMALL and (not loop or loop in busy)
        ]
        while near := [n for n in small if any(map(self.is_used, arrays_of(n)))]:
            self._choose(near)
            small = [node for node in small if node not in self.chosen]
        for node in graph.walk():
            if node in work and node not in self.chosen:
                node.attrs["stays"] = reasons[node]
            elif node.op.is_loop and node not in busy:
                node.attrs["stays"] = (
                    "its iterations run one after another, on too few elements each"
                )

    def storage(self, array: Value) -> int:
        return self._storage(base_of(array))

    def use(self, arrays: list[Value]) -> None:
        self._used.update(map(self.storage, arrays))

    def is_used(self, value: Value) -> bool:
        """Whether it may share memory with an array that the device uses."""
        return value.is_array and self.storage(value) in self._used

    def _choose(self, nodes: list[Node]) -> None:
        self.chosen.update(nodes)
        self.use([array for node in nodes for array in arrays_of(node)])

    def _obstacle(self, node: Node) -> str:
        return self._of_kernel(node) if node.body else self._of_call(node)

    def _of_call(self, call: Node) -> str:
        if call.attrs["ufunc"] != "np.matmul":
            return "only NumPy has a loop for it"
        if call.result.dtype.kind not in "fc":
            return "cuBLAS multiplies only floats"
        if self.settings.exact:
            return "exact=True asks for NumPy's own BLAS"
        if self.settings.errors_raise and "quiet" not in call.attrs:
            return "a floating-point error may raise, and cuBLAS reports none"
        return _SMALL * all(most_elements(array.shape) <= TINY for array in arrays_of(call))

    def _of_kernel(self, kernel: Node) -> str:
        nest = lower(kernel)
        nodes = [term.node for term in nest.terms if term.node]
        points = [
            s for sizes, r in zip(nest.loops, nest.reduced, strict=True) if not r for s in sizes
        ]
        if nest.serial_stores:
            return "its writes must be made in order"
        if is_in_order(nest) and most_elements(points) < _FEWEST_IN_ORDER:
            return "it must combine its elements one after another"
        if self.settings.exact and any(node.op.c_name for node in nodes):
            return "exact=True asks for NumPy's own inner loops"
        text = kernels.write(nest, kernel.can_fail, self.device)
        totals = sum(bool(node.op.combine) for node in nodes)
        if totals > _MOST_TOTALS or len(text.parameters) > _MOST_PARAMETERS:
            return "it has more totals or operands than a launch can take"
        self.texts[kernel] = nest, text
        return _SMALL * (nest.most_elements <= TINY)
