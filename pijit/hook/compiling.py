"""From a site's activation to a version, by way of the tracer and the backend.

Only this file imports those, and a process that finds its versions stored does without it.
"""

from __future__ import annotations

from types import BuiltinFunctionType, ModuleType
from typing import TYPE_CHECKING, Any

import numpy as np

from .. import diagnostics
from ..backend.compiler import compile_or_recall
from ..backend.errors import Declined
from ..backend.exits import Cause, Program
from ..backend.outline import host_ops_of
from ..backend.passes.worth import pays_to_compile, saves_in_each_call
from ..capture import graphs
from ..capture.breaks import Break, Reason, Unsupported
from ..capture.graphs import Capture
from ..directives import GraphBreakError
from ..guards.checks import Guard
from ..guards.sources import Builtins, Code, Globals, Namespace, Step
from . import account
from .exits import Exits
from .versions import Compilation, Linkage, Premises, Terms, Version, link

if TYPE_CHECKING:
    from .sites import Site


def capture(
    site: Site, activation: tuple[Any, ...], entry: diagnostics.Entry, allowance: float
) -> Capture:
    """Raises `Exhausted` after `allowance` instructions, those of discarded traces included."""
    record, session, history = site.record, site.record.session, site.history
    options, refuted = session.options, frozenset(record.refuted)
    within = None if site.borrowed_loop is None else record.flow.loops[site.borrowed_loop]
    is_native = options.target in ("llvm", "numba")  # a GPU's calls let go of the GIL
    start = record.flow, site.index, activation, history
    history.allowance, history.facts = allowance, []

    def cost() -> float:
        return account.PER_CAPTURE + account.PER_INSTRUCTION * (allowance - history.allowance)

    with session.account.spending(cost):
        captured = graphs.capture(*start, options.exact, refuted, within, session.flows, is_native)
    entry.captured(captured)
    if options.fullgraph and entry.breaks and site.index is None:
        raise GraphBreakError(str(entry.breaks[0]))
    return captured


def premises_of(site: Site, guards: list[Guard]) -> Premises:
    calling_loops = frozenset(site.record.flow.calling_loops)
    return Premises(guards, site.history.facts, site.history.variation(), calling_loops)


def cost_of(captured: Capture) -> float:
    """Of compiling it, in seconds."""
    return account.PER_PROGRAM + account.PER_NODE * sum(1 for _ in captured.graph.walk())


def pays(site: Site, captured: Capture) -> bool:
    is_callback = site.is_frequent and _pays_when_frequent(site, captured)
    return is_callback or pays_to_compile(captured.graph, captured.interpreted)


def _pays_when_frequent(site: Site, captured: Capture) -> bool:
    """Whether it is a whole call with no loop, which gains a little each time."""
    return site.index is None and not captured.breaks() and saves_in_each_call(captured.graph)


def build(site: Site, captured: Capture, entry: diagnostics.Entry) -> tuple[Compilation, Version]:
    exits, program = Exits(site), None
    compilation = Compilation(premises_of(site, captured.guards), breaks=entry.breaks)
    if pays(site, captured):
        try:
            program = _compile(captured, compilation, exits, entry)
        except Declined as refusal:
            compilation.limit = Break.of(Unsupported(Reason.DECLINED, str(refusal)), *site.location)
    elif any(exit.reported for exit in captured.exits()):
        _stop_at_breaks(captured)
        compilation.linkage, compilation.may_lose = _linkage(captured, {0}), True
    else:
        compilation.premises.guards = list(filter(_is_on_data, captured.guards))
        compilation.pays_when_frequent = _pays_when_frequent(site, captured)
    if not program:
        entry.host_ops = compilation.host_ops = host_ops_of(captured.graph)
    return compilation, link(compilation, exits, program)


def _compile(
    captured: Capture, compilation: Compilation, exits: Exits, entry: diagnostics.Entry
) -> Program:
    record, session = exits.site.record, exits.site.record.session
    refuted = record.refuted | ({Cause.FINITE} if captured.has_special_values else set())
    terms = Terms(captured.errors_raise, frozenset(refuted), captured.keeps_gil)
    recalls, cost = not (session.is_explained or entry.shows_stages), cost_of(captured)
    calls = (node.attrs.get("native") == "direct" for node in captured.graph.walk())
    compilation.may_lose = bool(entry.breaks) or any(calls)
    with session.account.spending(lambda: cost):
        settings = terms.settings(exits, entry)
        compiled = compile_or_recall(
            captured.graph, session.options.target, settings, entry.observe, recalls
        )
    entry.compiled(compiled.outline)
    linkage = compilation.linkage = _linkage(captured, set(compiled.outline.exits))
    linkage.terms, linkage.receipt = terms, compiled.receipt
    linkage.inputs, linkage.rechecks = captured.inputs, captured.rechecks
    return compiled.program


def _linkage(captured: Capture, exits: set[int]) -> Linkage:
    snapshots = {number: captured.snapshots[number] for number in sorted(exits)}
    return Linkage(None, None, [], None, snapshots, captured.owes_writes, captured.defers_writes)


def _is_on_data(guard: Guard) -> bool:
    """Plain code is right whatever holds. So it is tested only for what may yet make it worth
    compiling: not for how errors are handled, nor for the modules and C functions that it names."""
    code, _, subject, _ = guard.step or Step(0)
    is_in_c = code == Code.IS and type(subject) in (BuiltinFunctionType, np.ufunc)
    is_named = isinstance(guard.source.parent, Builtins | Globals | Namespace)
    is_module = code == Code.HAS_TYPE and subject is ModuleType
    return code != Code.FLOAT_POLICY and not (is_named and (is_in_c or is_module))


def _stop_at_breaks(captured: Capture) -> None:
    """Let CPython run from the entry to just past the breaks. The hook catches inlined callees."""
    entry = captured.snapshots[0]
    for exit in (exit for exit in captured.exits() if exit.reported):
        entry.stops += exit.stops if len(exit.frames) == 1 else (exit.frames[0].at + 1,)
        entry.watches_callees |= exit.watches_callees or len(exit.frames) > 1
