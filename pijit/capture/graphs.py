"""Captures a frame's state into a graph, with the guards that make the graph valid."""

from __future__ import annotations

import contextlib
import math
import traceback
from collections.abc import Container, Sequence
from typing import Any

from ..backend.exits import Cause
from ..backend.ir.aliases import Aliases, Roots, reads
from ..backend.ir.graph import Graph, Region
from ..backend.passes.worth import callouts_pay
from ..backend.records import record
from ..guards import checks
from ..guards.checks import Guard
from ..guards.rechecks import Rechecks
from ..guards.sources import Source, frame_items
from ..hook import _hook
from ..hook.snapshots import Snapshot
from .breaks import Break, Retrace
from .callouts import expose
from .context import FUNCTION
from .flow import Flow
from .history import History
from .inlining import free_cells, new_frame
from .inputs import Inputs
from .kinds import is_plain_class
from .lifetimes import Lifetimes, droppable, mortal_among
from .publishing import Plan
from .state import Frame, State
from .symbols import MISSING, Object, Symbol, Unread
from .tracer import Tracer


@record
class Capture:
    """It holds none of the objects that were traced. Snapshot 0 is of the entry."""

    graph: Graph
    guards: list[Guard]
    inputs: list[Source]  # of the graph's inputs, after the run's entry if it has rechecks
    rechecks: Rechecks | None
    snapshots: list[Snapshot]
    errors_raise: bool
    has_special_values: bool
    prints: list[Break]  # breaks that need no exit
    interpreted: int  # nanoseconds, as `worth.py` estimates them
    keeps_gil: bool
    defers_writes: bool  # all, so the collector must not run finalisers until it ends

    @property
    def owes_writes(self) -> bool:
        """At some exit."""
        return self.keeps_gil or self.defers_writes

    def exits(self) -> list[Snapshot]:
        return [self.snapshots[n.attrs["number"]] for n in self.graph.walk() if n.name == "exit"]

    @property
    def repeats(self) -> bool:
        """Whether some loop can get from one iteration to the next without a break."""
        nodes = list(self.graph.walk())
        loops = {node.body for node in nodes if node.name in ("for", "while")}
        return any(node.name == "jump" and node.target in loops for node in nodes)

    def breaks(self) -> list[Break]:
        exits = [exit.reported for exit in self.exits() if exit.reported and not exit.is_unlisted]
        return list(dict.fromkeys(self.prints + exits))


def capture(
    flow: Flow,
    index: int | None,
    activation: Sequence[Any],
    history: History,
    exact: bool,
    refuted: frozenset[Cause],
    within: Container[int] | None,
    flows: dict[int, Flow],
    is_native: bool,
) -> Capture:
    """Trace from an instruction, or from the call itself if the index is None. The graph ends
    where the frame leaves the instructions `within`. `flows` keeps what is decoded for later.
    `is_native`: the graph will become machine code."""
    plan = Plan(is_native)
    count = len(activation) - 1 - (index is not None)
    arguments = droppable(flow, frame_items(flow.local_names, count))
    mortal = mortal_among(arguments, activation)
    if within is not None and index is not None and index in flow.loops:
        # The frame gets its locals back when the loop ends, and a trace would let go of these.
        flow.keep(i for i in flow.assigned_in(index) if _holds_others(activation[1 + i]))
    while True:
        tracer = _tracer_at(flow, index, activation, history, exact, refuted, plan)
        tracer.flows, tracer.within = flows, within
        lifetimes = tracer.lifetimes = Lifetimes(arguments, mortal)
        history.kinds.relied_on, history.kinds.is_outdated = set(), False
        with contextlib.suppress(Retrace):
            captured = _captured(tracer)
            if index in flow.brief_loops and captured.breaks() and not captured.repeats:
                flow.brief_loops.remove(index)
                flow.calling_loops.add(index)
                continue
            del tracer  # whose references would be counted
            if not (also_mortal := mortal_among(lifetimes.dropped, activation)):
                return captured
            mortal |= also_mortal


def _holds_others(value: Any) -> bool:
    return type(value) in (list, dict, set) or is_plain_class(type(value))


def _flagging_depth(is_call: bool, items: Sequence[Any]) -> float:
    """Outside loops it costs nothing to be ready for a later call by `np.vectorize`."""
    callers = (frame.f_code.co_qualname for frame, _ in traceback.walk_stack(None))
    if "vectorize._vectorize_call" in callers:
        return math.inf
    return is_call and any(type(item) is float for item in items)


def _tracer_at(
    flow: Flow,
    index: int | None,
    activation: Sequence[Any],
    history: History,
    exact: bool,
    refuted: frozenset[Cause],
    plan: Plan,
) -> Tracer:
    inputs, function = Inputs(history), Object(activation[0], source=FUNCTION)
    sources = frame_items(flow.local_names, len(activation) - 1)
    symbols: list[Symbol] = [
        Unread(v, source=s) for v, s in zip(activation[1:], sources, strict=True)
    ]
    state = State((), Frame(flow, function, [], [], index or 0), {})
    tracer = Tracer(state, inputs, exact, refuted, plan)
    tracer.flagging_depth = _flagging_depth(index is None, activation[1:])
    if flow.is_too_recursive:
        inputs.generality.expect_changes()
    if index is None:
        state.frame = new_frame(state, flow, function, symbols)
    else:
        tracer.iterators_are_shared, count = symbols.pop(), len(flow.local_names)
        for position in range(len(symbols)):
            _guard_presence(
                inputs, symbols, position, position >= count or flow.is_read(position, index)
            )
        state.frame.slots = symbols[:count] + free_cells(function, flow.code)
        state.frame.stack = symbols[count:]
        tracer.holds_operands = index not in flow.loops and bool(state.frame.stack)
        tracer.shared_headers = flow.headers_shared_from(index)
    return tracer


def _captured(tracer: Tracer) -> Capture:
    body, inputs = tracer.trace(), tracer.inputs
    body.nodes[:0] = inputs.prologue
    nodes = set(body.walk())
    callouts = [node for node in nodes if "calls_out" in node.attrs]
    if callouts and not callouts_pay(body):
        for flow in tracer.flows.values():
            flow.calling_loops.clear()
        raise Retrace
    for node in callouts:
        expose(node, list(inputs.examples))
    _watch_list_builders(body, tracer.snapshots)
    has_entry = bool(callouts) or any(node.name == "poll" for node in nodes)
    body.params = [tracer.entry] * has_entry + list(inputs.values)
    groups = inputs.overlapping_groups()
    graph = Graph(body, tuple(tuple(map(body.params.index, g)) for g in groups if len(g) > 1))
    if inputs.on_device:
        graph.on_device = inputs.on_device.closure(graph)
    aliases = Aliases(graph)
    written = aliases.written(graph)
    _guard_alignment(inputs, graph, aliases, written)
    _guard_overlaps(inputs, aliases, written)
    tracer.outside.guard_sharing()
    # A stand-in is costly to make twice, but a poll would take each new one for a change.
    loaded = list((inputs.values if has_entry else inputs.values | inputs.tested).values())
    guards, plan = tracer.lifetimes.guarded(inputs.needed_guards()), tracer.plan
    return Capture(
        graph,
        guards,
        loaded,
        Rechecks.of(guards, plan.written) if has_entry else None,
        tracer.snapshots,
        tracer.errors_raise,
        inputs.has_special_values,
        [reported for node, reported in tracer.breaks if node in nodes],
        tracer.interpreted,
        tracer.keeps_gil,
        bool(not plan.publishes and tracer.outside.written_entries()),
    )


def _guard_presence(inputs: Inputs, symbols: list[Symbol], position: int, is_used: bool) -> None:
    """An unbound local or a NULL is known to the tracer. One that nothing reads passes through."""
    symbol = symbols[position]
    assert isinstance(symbol, Unread) and symbol.source
    if is_used and symbol.example is _hook.MISSING:
        inputs.guard(checks.is_same(symbol.source, _hook.MISSING, "unbound"))
        symbols[position] = MISSING
    elif is_used:
        inputs.guard(checks.is_other(symbol.source, _hook.MISSING, "unbound"))


def _watch_list_builders(body: Region, snapshots: Sequence[Snapshot]) -> None:
    """A loop that fills a list may come to fail to the checkpoint before the list (see
    `passes/preallocate.py`). If that loop is in a callee, the hook must then catch the call."""
    checkpoint = None
    for node in body.walk():
        if node.name == "checkpoint":
            checkpoint = node
        elif checkpoint and node.attrs.get("call") == "runtime.list_of()":
            is_inlined = any(origin.callers for origin in node.origins)
            snapshots[checkpoint.attrs["number"]].watches_callees |= is_inlined


def _guard_alignment(inputs: Inputs, graph: Graph, aliases: Aliases, written: Roots) -> None:
    """Compiled code reads from any address, as it must for arrays that came through a socket. Its
    writes need aligned ones, and so do a GPU and, perhaps, the native code of others. So does
    a node with the attribute `aligned`, for which NumPy would otherwise give other bits."""
    calls = [node for node in graph.walk() if node.attrs.get("native", "direct") != "direct"]
    calls += [node for node in graph.walk() if "aligned" in node.attrs]
    strict = written.union(*(aliases.roots(array) for node in calls for array in reads(node)))
    for array in [array for array in inputs.examples if array in strict or inputs.on_device]:
        if not inputs.examples[array].flags.aligned:
            inputs.history.must_be_aligned.add(inputs.values[array])
            raise Retrace
        inputs.guard(checks.is_aligned(inputs.tested[array]))


def _guard_overlaps(inputs: Inputs, aliases: Aliases, written: Roots) -> None:
    unchecked = list(inputs.examples)
    for array in [array for array in unchecked if array in written]:
        unchecked.remove(array)
        if others := [inputs.tested[a] for a in unchecked if a not in aliases.roots(array)]:
            inputs.guard(checks.is_disjoint(inputs.tested[array], others))
