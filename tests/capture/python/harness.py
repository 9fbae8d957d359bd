"""Runs a snippet as a function's body, plainly and compiled, and compares all reachable state."""

import textwrap
from pathlib import Path

from pijit import pijit, stats
from tests.generator.observe import differences, observe

PRELUDE = Path(__file__).with_name("prelude.py").read_text("utf-8")
SCENARIO = """
def scenario(call):
    m = Model()
    compiled = jit(f)
    for n in (40, 40, 41, 3):
        call(compiled, np.linspace(1, 2, 4), m, n)
"""


def snippets(text):
    """The paragraphs of a text, as pytest's parameters."""
    bodies = textwrap.dedent(text).strip().split("\n\n")
    return {"argvalues": bodies, "ids": [body.splitlines()[0][:70] for body in bodies]}


def compare(body, **options):
    """The body has an array `x`, a `Model` `m` and an integer `n`. Gives the session."""
    indented = textwrap.indent(body, "    ")
    source = f"{PRELUDE}\ndef f(x, m, n):\n    x = x * 1.5\n{indented}\n{SCENARIO}"
    compiled, before = [], stats().native_calls

    def jit(function):
        compiled.append(pijit(function, **options))
        return compiled[0]

    want, got = observe(source, lambda function: function), observe(source, jit)
    found = differences(want, got)
    assert not found, "\n".join([got.get(f"{found[0][:6]}: result.args[0]", ""), *found[:12]])
    assert stats().native_calls >= before + 4
    return want, compiled[0]._lookup.session


def check_whole(body):
    """It has no graph break, and never leaves compiled code before it returns."""
    want, session = compare(body, fullgraph=True)
    assert not [path for path in want if path.endswith("traceback")], want["call 1: result"]
    assert not any(record.exit_counts for record in session.records.values()), "an exit was taken"


def check_resumed(body):
    """It leaves compiled code on the way, by a break, a failed check or an exception."""
    _, session = compare(body)
    assert any(record.exit_counts for record in session.records.values()), "no exit was taken"
