"""Every conformance case behaves under pijit as it does plainly, and is compiled if it says so."""

import importlib
from pathlib import Path

import pytest

from pijit import diagnostics, pijit, stats
from pijit.backend.ir.parser import parse_graph
from pijit.backend.ir.printer import Detail, print_graph
from tests.compare import observe, observed_differences
from tests.support import BACKENDS

CASES = {
    f"{path.stem}.{name.removeprefix('case_')}": (path, case)
    for path in sorted(Path(__file__).with_name("conformance").glob("[a-z]*.py"))
    for name, case in vars(importlib.import_module(f"tests.conformance.{path.stem}")).items()
    if name.startswith("case_")
}


@pytest.fixture(autouse=True)
def every_graph_is_read_back_from_its_text(monkeypatch):
    graphs, finished = [], diagnostics.Entry.finished
    monkeypatch.setattr(
        diagnostics.Entry, "finished", lambda e: graphs.append(e.graph) or finished(e)
    )
    yield
    for graph in graphs:
        parsed = parse_graph(text := print_graph(graph, Detail.SOURCES))
        assert print_graph(parsed, Detail.SOURCES) == text
        assert [n.origins for n in parsed.walk()] == [n.origins for n in graph.walk()]


def test_every_case_is_found_and_three_quarters_must_be_native():
    reasons = [case.reason_for_no_machine_code for _, case in CASES.values()]
    assert len(reasons) == 96
    assert reasons.count(None) >= 0.75 * len(reasons)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(("path", "case"), CASES.values(), ids=CASES)
def test_case(path, case, backend):
    want = observe(path, case.__name__, lambda function: function)
    assert not isinstance(want.result, Exception), f"the plain run raised {want.result!r}"
    before = stats()
    got = observe(path, case.__name__, pijit(backend=backend))
    if isinstance(got.result, Exception):
        raise got.result
    found = observed_differences(want, got)
    assert not found, "\n".join(found)
    assert stats().internal_errors == before.internal_errors, "the case caught a bug in pijit"
    if case.reason_for_no_machine_code is None:
        assert stats().captures > before.captures
        assert backend == "numpy" or stats().native_calls > before.native_calls
