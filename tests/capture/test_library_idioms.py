"""What other projects' own tests found, each reduced to a few lines."""

import gc
import importlib
import weakref

import numpy as np
import pytest
from scipy.linalg import lapack

from pijit import GraphBreakError, explain, pijit, stats
from tests.support import check, check_calls, check_compiled


def test_attributes_that_only_c_code_knows():
    routine = lapack.get_lapack_funcs("gelsd_lwork")

    def size(x):
        y = x * 2
        routine.note = len(y)
        return y, getattr(routine, "int_dtype", None), hasattr(routine, "typecode"), routine.note

    check(size, np.ones(100))


def test_where_with_no_destination_warns_only_if_none_is_not_spelled_out():
    def roots(x):
        y = x * 2
        return np.sqrt(y, where=y >= 0, out=None), np.sqrt(y, where=y >= 0)

    check(roots, np.ones(100))


def test_a_key_that_collides_is_compared_only_when_the_program_asks():
    compared = []

    class Lookalike:
        def __hash__(self):
            return hash("name")

        def __eq__(self, other):
            compared.append(other)
            return False

    before, table = stats().native_calls, {Lookalike(): 1}
    assert not pijit(lambda x: ((x * 2).sum(), "name" in table))(np.ones(100))[1]
    assert stats().native_calls > before
    made, compared = compared, []
    assert "name" not in table
    assert made == compared


def test_a_decorated_function_is_shown_as_the_plain_one_is():
    assert repr(pijit(check)) == repr(check)


def test_a_rehearsal_that_raises_keeps_no_argument_alive():
    @pijit
    def joined(x):
        try:
            return np.partition(x * 2, 1, axis=5)
        except ValueError:
            return x + 1

    gc.disable()
    try:
        reference = weakref.ref(x := np.eye(7))
        joined(x)
        del x
        assert reference() is None
    finally:
        gc.enable()


def test_tracing_that_is_taken_back_is_bounded_too(monkeypatch):
    monkeypatch.setattr("pijit.hook.sites.MAX_TRACED", 0)

    def total(tables):
        found = 0
        for first in tables:
            for second in first.values():
                for third in second.values():
                    found += third
        return found

    tables = ({key: dict.fromkeys("xyz", 1.5) for key in "abc"},) * 5
    assert pijit(total)(tables) == 67.5
    assert "tracing it took more than" in str(explain(total, tables))
    with pytest.raises(GraphBreakError, match="tracing it took"):
        pijit(total, fullgraph=True)(tables)


def test_a_submodule_is_imported_when_it_is_first_wanted(tmp_path, monkeypatch):
    (package := tmp_path / "lazily").mkdir()
    (package / "__init__.py").write_text("FACTOR = 2")
    (package / "part.py").write_text("SHIFT = 3")
    monkeypatch.syspath_prepend(tmp_path)
    importlib.import_module("lazily")

    def shifted(x):
        y = x + 1
        from lazily import FACTOR, part

        return y * FACTOR + part.SHIFT

    assert pijit(shifted)(np.ones(100))[0] == 7
    check_compiled(shifted, np.ones(100))


@pytest.mark.parametrize(
    "draw",
    [
        lambda k: np.random.standard_normal(size=k),
        lambda k: np.random.gamma(2.0, 1.0, (k, 2)),
        lambda k: np.random.beta(1.0, 2.0, k[None]),
        lambda k: np.random.permutation(k[()]),
    ],
)
def test_a_draw_whose_size_is_in_an_array(draw):
    check_calls(lambda x, k: (x * 2, draw(k)), [(np.ones(100), np.array(k)) for k in (3, 5)])


def test_paths_that_multiply_at_a_jump_count_as_tracing():
    names = [f"a{i}" for i in range(18)]
    lines = ["def latest(x):", *(f" {name} = []" for name in names), " for k in range(len(x)):"]
    lines += [f"  if x[k] > {i}: {name} = [k]" for i, name in enumerate(names)]
    exec("\n".join([*lines, f" return {', '.join(names)}"]), made := {})
    x, latest = np.arange(100.0) % 23, made["latest"]
    assert pijit(latest)(x) == latest(x)
    assert "tracing it took more than" in str(explain(latest, x))
