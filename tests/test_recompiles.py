"""How many captures a site needs when its inputs, or the code that it calls, keep changing."""

import numpy as np
import pytest

from pijit import pijit, stats

X = np.arange(1000.0)
DEFINITIONS = {
    "function": "def helper(x): return x * {}",
    "class": "class Scale:\n  def __call__(self, x): return x * {}\nhelper = Scale()",
}


def compiled_after_edits(definition, count):
    cell = {}
    exec("def caller(x): return helper(x) + 1", cell)
    caller = pijit(cell["caller"])
    for factor in range(2, 2 + count):
        exec(definition.format(factor), cell)
        before = stats().native_calls
        assert np.array_equal(caller(X), X * factor + 1)
        yield stats().native_calls > before


@pytest.mark.parametrize("kind", DEFINITIONS)
def test_an_edited_helper_leaves_its_caller_compiled(kind):
    assert all(compiled_after_edits(DEFINITIONS[kind], 12))


def test_code_that_is_generated_for_each_call_is_given_up(monkeypatch):
    monkeypatch.setattr("pijit.hook.sites._CLEARINGS", 1)
    monkeypatch.setattr("pijit.hook.sites._EDITING_PACE", float("inf"))
    assert list(compiled_after_edits(DEFINITIONS["function"], 18)) == [True] * 16 + [False] * 2
