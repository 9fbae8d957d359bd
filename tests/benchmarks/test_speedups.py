"""The harness for workloads and idioms."""

import itertools

import numpy as np
import pytest

from benchmarks import idioms, speedups, workloads


def test_every_workload_and_idiom_has_a_name_of_its_own_and_runs_plainly():
    every = [*workloads.WORKLOADS, *(idioms.workload(idiom, 100) for idiom in idioms.IDIOMS)]
    assert len({each.name for each in every}) == len(every)
    for each in every:
        result = each.use(each.function)(*each.make_inputs(np.random.default_rng(0)))
        assert np.isfinite(result).all(), each.name


def test_a_sweep_has_a_row_for_each_size(capsys):
    assert idioms.main(["-k", "np.clip(y"]) == 0
    assert "3 of 3 right" in capsys.readouterr().out


def test_a_wrong_answer_has_no_figure(capsys):
    counter = itertools.count()
    restless = speedups.Workload("restless", lambda: next(counter), lambda rng: ())
    assert speedups.run([restless], 0.001, []) == 1
    assert "restless  WRONG" in capsys.readouterr().out


def test_a_word_that_selects_nothing_is_refused():
    with pytest.raises(SystemExit):
        workloads.main(["-k", "no such thing"])
