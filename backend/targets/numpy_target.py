"""The `numpy` target: the graph as readable Python. It is the reference for the others.

It reports no floating-point error itself. Any that NumPy would report fails to the checkpoint,
like every other exception, and CPython takes it from there.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from .. import clock
from ..exits import ARRAY_WORK, CAUSES, SCALAR_WORK, Cause, Observer, Program, Settings
from ..ir.graph import ABSENT, Constant, Graph, Node, Region, Value
from ..ir.layouts import allocation_order
from ..ir.origin import Origin
from ..ir.types import DTYPE_NAMES, DTYPES, OBJECT, ScalarType
from ..ops import OPS, UFUNCS, Kind
from ..origins import function_at, host_function
from . import numpy_support
from .signals import run_without_signals, with_signals

Lines = Iterator[str]
Printer = Callable[["_Source", Node], Lines]
_PRINTERS: dict[str, Printer] = {}


def prints(*names: str) -> Callable[[Printer], Printer]:
    def register(printer: Printer) -> Printer:
        _PRINTERS.update(dict.fromkeys(names, printer))
        return printer

    return register


def build(graph: Graph, settings: Settings, observe: Observer) -> Program:
    start = clock.monotonic()
    source = _Source(graph)
    text = "\n".join(source.function()) + "\n"
    names = {name: dtype.type for name, dtype in DTYPES.items()} | vars(numpy_support)
    names |= {
        "OPS": OPS,
        "hosts": source.hosts,
        "poll": with_signals(settings.poll),
        "inf": np.inf,
        "nan": np.nan,
    }
    exec(compile(text, "<pijit>", "exec"), names)
    observe("python", text, clock.monotonic() - start)
    program: Program = names["program"]
    return functools.partial(run_without_signals, program)


def _indented(lines: Lines) -> Lines:
    return (f"    {line}" for line in lines)


class _Source:
    """A block or a loop is a local function that runs one iteration, and returns the jump or the
    exit that ends it. So the source nests as deep as the graph, past Python's limit on nested
    loops."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.names: dict[Value, str] = {ABSENT: "None"}
        self.labels: dict[Region, int] = {}
        self.hosts: list[Callable[..., Any]] = []
        self.checkpoint: Node | None = None

    def name(self, value: Value) -> str:
        if not isinstance(value, Constant):
            return self.names.setdefault(value, f"v{len(self.names) - 1}")
        number = value.known
        text = f"complex({number.real}, {number.imag})" if value.dtype.kind == "c" else repr(number)
        assert isinstance(value.type, ScalarType)
        return text if value.type.python else f"{DTYPE_NAMES[value.dtype]}({text})"

    def index(self, value: Value) -> str:
        return self.name(value) if value.known is None else str(value.known)

    def object(self, value: Value) -> str:
        """Equal views are one value in the graph, but each leaves as an object of its own."""
        return self.name(value) + "[...]" * bool(value.node and value.node.op.kind is Kind.VIEW)

    def list(self, values: Sequence[Value]) -> str:
        return ", ".join(map(self.name, values))

    def tuple(self, values: Sequence[Value], text: Callable[[Value], str] | None = None) -> str:
        return f"({''.join(f'{(text or self.name)(value)}, ' for value in values).strip()})"

    def bind(self, values: Sequence[Value]) -> Lines:
        for value in values:
            for size in value.bound_sizes():
                array = self.name(value)
                yield f"{self.name(size)} = size_of({array}, {value.shape.index(size)})"

    def function(self) -> Lines:
        yield f"def program({self.list(self.graph.inputs)}):"
        yield "    with Run() as run:"
        yield from _indented(_indented(self.region(self.graph.body)))
        yield "    return run.failure"

    def region(self, region: Region) -> Lines:
        yield from self.bind(region.params)
        operations = [node for node in region.nodes if node.results or node.is_array_operation]
        work = sum(ARRAY_WORK if n.is_array_operation else SCALAR_WORK for n in operations)
        yield f"run.work += {work + 1}"
        outer = self.checkpoint
        for node in region.nodes:
            yield from _PRINTERS.get(node.name, _operation)(self, node)
            yield from self.bind(node.results)
        self.checkpoint = outer

    def indices(self, values: Sequence[Value]) -> str:
        return self.tuple(values, self.index)

    def layout(self, value: Value) -> str:
        return f"{self.indices(value.shape)}, {allocation_order(value.array)}"


def _is_python_number(value: Value) -> bool:
    return value.type != ScalarType(value.dtype)


def _operation(source: _Source, node: Node) -> Lines:
    op, result, operands = node.op, node.result, source.list(node.args)
    if op.combine:
        axes = node.attrs["axes"] if result.is_array else None  # with any of size one
        operands += f", {axes}, {DTYPE_NAMES[result.dtype]}"
        if op.kind is Kind.REDUCTION:
            operands += f", keepdims={len(result.shape) == len(node.args[0].shape)}"
        call = f"np.{op.combine.name}.{op.reference.__name__}({operands})"
        if "order" in node.attrs:
            call = f"add_in_order({node.attrs['order']!r}, {operands})"
    elif op.reference in UFUNCS:
        call = f"np.{node.name}({operands})"
    else:
        dtype = f", np.dtype({DTYPE_NAMES[result.dtype]})" * op.converts
        call = f"OPS[{node.name!r}].reference({operands}{dtype})"
    if not result.is_array and (
        node.name == "copy" or (node.name == "cast" and _is_python_number(node.args[0]))
    ):
        call = f"{DTYPE_NAMES[result.dtype]}({operands})"
    if "errors" in node.attrs or node.rejects_operands:
        always = node.rejects_operands or any(origin.errstate for origin in node.origins)
        call = f"run.watch(lambda: {call}, {always})"
    if result.is_array:
        call = f"run.arrange({call}, {source.layout(result)}, fresh={op.reference in UFUNCS})"
    yield f"{source.name(result)} = {call}"


@prints("iota")
def _iota(source: _Source, node: Node) -> Lines:
    yield f"{source.name(node.result)} = iota({source.layout(node.result)}, {node.attrs['axis']})"


@prints("view")
def _view(source: _Source, node: Node) -> Lines:
    base, *starts = node.args
    shape = source.indices(node.result.shape)
    placement = f"{source.indices(starts)}, {node.attrs['axes']}, {shape}"
    yield f"{source.name(node.result)} = view({source.name(base)}, {placement})"


@prints("reshape")
def _reshape(source: _Source, node: Node) -> Lines:
    shape = source.indices(node.result.shape)
    yield f"{source.name(node.result)} = reshape({source.name(node.args[0])}, {shape})"


@prints("restride")
def _restride(source: _Source, node: Node) -> Lines:
    base, *steps = node.args
    shape = source.indices(node.result.shape)
    placement = f"{source.indices(steps)}, {node.attrs['axes']}, {shape}"
    arguments = f"{source.name(base)}, {placement}, {bool(node.attrs.get('read_only'))}"
    yield f"{source.name(node.result)} = restride({arguments})"


@prints("part")
def _part(source: _Source, node: Node) -> Lines:
    base = source.name(node.args[0])
    yield f"{source.name(node.result)} = getattr({base}, {node.attrs['which']!r}, None)"


@prints("empty")
def _empty(source: _Source, node: Node) -> Lines:
    dtype = DTYPE_NAMES[node.result.dtype]
    yield f"{source.name(node.result)} = empty({dtype}, {source.layout(node.result)})"


@prints("load")
def _load(source: _Source, node: Node) -> Lines:
    array, *indices = node.args
    yield f"{source.name(node.result)} = {source.name(array)}[{source.indices(indices)}]"


@prints("store")
def _store(source: _Source, node: Node) -> Lines:
    array, value, *indices = node.args
    yield f"{source.name(array)}[{source.indices(indices)}] = {source.name(value)}"


@prints("assign")
def _assign(source: _Source, node: Node) -> Lines:
    destination, values, *mask = map(source.name, node.args)
    yield f"np.copyto({destination}, {values}, where={mask[0] if mask else True})"


@prints("scatter")
def _scatter(source: _Source, node: Node) -> Lines:
    array, values, *indices = node.args
    rank = 1 + ("through" in node.attrs)  # two axes avoid the fast path of `ufunc.at`
    given = f"{source.name(array)}, {source.tuple(indices)}, {source.name(values)}"
    operands = f"flattened({given}, {rank})"
    if "errors" in node.attrs:
        # It has written by the time that it errs, so it gives NumPy's warning itself.
        origin = node.origins[0] if node.origins else Origin("<graph>", 1, "<graph>", {})
        source.hosts.append(function_at(origin, "lambda at, operands: at(*operands)"))
        arguments = f"np.{node.attrs['combine']}.at, {operands}"
        yield f"run.call(hosts[{len(source.hosts) - 1}], ({arguments}), False)"
    elif "combine" in node.attrs:
        yield f"np.{node.attrs['combine']}.at(*{operands})"
    else:
        yield f"np.ndarray.__setitem__(*{operands})"


@prints("host")
def _host(source: _Source, node: Node) -> Lines:
    source.hosts.append(host_function(node))
    types = ", ".join(_expectation(source, result) for result in node.results)
    function = f"hosts[{len(source.hosts) - 1}]"
    call = f"run.host({function}, {source.tuple(node.args)}, {node.is_replayable}, [{types}])"
    yield f"[{source.list(node.results)}] = {call}  # {node.attrs['call']!r}"


def _expectation(source: _Source, value: Value) -> str:
    if value.type == OBJECT:
        return "object"
    if isinstance(value.type, ScalarType):
        return f"type({source.name(Constant(0, value.dtype, value.type.python))})"
    sizes = source.tuple(
        value.shape, lambda size: "None" if size.binder is value else source.index(size)
    )
    layout = value.array.layout
    order = allocation_order(value.array) if layout.dense else layout.order
    return f"({DTYPE_NAMES[value.dtype]}, {sizes}, {order}, {layout.dense})"


@prints("checkpoint")
def _checkpoint(source: _Source, node: Node) -> Lines:
    source.checkpoint = node
    outcome = node.attrs["number"] * CAUSES
    yield f"run.checkpoint = {source.tuple(node.args, source.object)}, {outcome}"


@prints("check")
def _check(source: _Source, node: Node) -> Lines:
    cause = Cause[node.attrs.get("speculation", "FAILED")]
    yield f"check({source.name(node.args[0])}, Cause.{cause.name})"


@prints("poll")
def _poll(source: _Source, node: Node) -> Lines:
    yield f"run.poll(poll, {source.name(node.args[0])})"


@prints("exit")
def _exit(source: _Source, node: Node) -> Lines:
    values = source.tuple(node.args, source.object)
    yield f"return {node.attrs['number'] * CAUSES}, run.work, *{values}"


@prints("jump")
def _jump(source: _Source, node: Node) -> Lines:
    assert node.target
    yield f"return 'region{source.labels[node.target]}', {source.list(node.args)}"


@prints("if")
def _if(source: _Source, node: Node) -> Lines:
    assert node.body
    yield f"if {source.name(node.args[0])}:"
    yield from _indented(source.region(node.body))


@prints("block", "for", "while")
def _nested(source: _Source, node: Node) -> Lines:
    assert node.body
    name = f"region{source.labels.setdefault(node.body, len(source.labels))}"
    yield f"def {name}({source.list(node.body.params)}):"
    yield from _indented(source.region(node.body))
    if node.name == "while":
        yield f"return run_while({name}, {source.list(node.args)})"
        return
    yield (
        f"way = run_for({name}, {source.list(node.args)})"
        if node.name == "for"
        else f"way = {name}()"
    )
    yield f"if way[0] != '{name}':"
    yield "    return way"
    yield f"[_, {source.list(node.results)}] = way"
    if source.checkpoint:
        yield from _checkpoint(source, source.checkpoint)
