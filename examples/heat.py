"""Heat spreading through a plate, run by NumPy and by pijit from the same source."""

import time

import numpy as np

from pijit import explain, pijit


def diffuse(plate, steps):
    old, new = plate.copy(), plate.copy()
    for _ in range(steps):
        around = old[:-2, 1:-1] + old[2:, 1:-1] + old[1:-1, :-2] + old[1:-1, 2:]
        new[1:-1, 1:-1] = 0.6 * old[1:-1, 1:-1] + 0.1 * around
        old, new = new, old
    return old


def timed(label, function, *arguments):
    start = time.perf_counter()
    result = function(*arguments)
    print(f"{label:20}{time.perf_counter() - start:7.3f} s")
    return result


if __name__ == "__main__":
    plate = np.zeros((500, 500))
    plate[0] = 100.0
    compiled = pijit(diffuse)  # the same as writing @pijit above the function

    expected = timed("NumPy", diffuse, plate, 1000)
    first = timed("pijit, first call", compiled, plate, 1000)
    second = timed("pijit, second call", compiled, plate, 1000)
    assert np.array_equal(first, expected) and np.array_equal(second, expected)
    print("Every bit of the result is NumPy's.\n")

    report = explain(compiled, plate, 1000)
    assert report.kernels and not report.breaks
    print(report)
