"""What other projects' own tests found, each reduced to a few lines."""

import numpy as np
from scipy.linalg import lapack

from tests.support import check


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
