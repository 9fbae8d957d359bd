"""The harness for families of spellings."""

import pytest

from benchmarks import families


@pytest.mark.parametrize("family", families.FAMILIES, ids=lambda family: family.name)
def test_a_familys_spellings_agree_in_numpy(family):
    assert 3 <= len(family.spellings) <= 5
    assert families.disagreement(family) is None


def test_a_family_is_checked_and_reported(capsys):
    assert families.main(["-k", "quadratic"]) == 0
    assert "1 of 1 right" in capsys.readouterr().out
