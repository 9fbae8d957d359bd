"""A complex scalar's magnitude that is only compared is not computed, yet reports its overflow."""

import numpy as np
import pytest

from tests.support import check_calls

INF, NAN = float("inf"), float("nan")
NUMBERS = [1 + 1j, 2j, 1e308 + 1e308j, 1.5e308 - 1.5e308j, complex(INF, NAN), complex(NAN, 1)]


@pytest.mark.parametrize("convert", [complex, np.complex128])
def test_it_overflows_just_where_it_does_in_plain_code(convert):
    def count_inside(points):
        count = 0
        for point in points:
            count += abs(convert(point)) < 2
        return count

    check_calls(count_inside, [[np.array([0.5j, z, 3])] for z in NUMBERS * 2])
