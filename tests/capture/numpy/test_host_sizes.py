"""The sizes of host operations' results, which are found from small stand-ins."""

import numpy as np
import pytest

from pijit.hook.exits import Exits
from tests.support import check

X = np.linspace(0, 1, 20_000)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: np.packbits(x > 0.5),
        lambda x: np.packbits(x.reshape(200, 100) > 0.5, axis=1),
        lambda x: np.correlate(x * 2, x[:19_990]),
        lambda x: np.polyder(x * 2, 5),
        lambda x: x - np.percentile(x.reshape(200, 100) * 2, 50, axis=0, keepdims=True)[0, 0],
    ],
)
def test_a_size_that_is_one_only_for_stand_ins_fails_no_check(function, monkeypatch):
    exits = []
    leave = Exits.leave
    monkeypatch.setattr(Exits, "leave", lambda *given: exits.append(given) or leave(*given))
    check(function, X, exact=True)
    assert not exits
