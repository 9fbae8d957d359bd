"""What it costs to enter a compiled method that reads many attributes."""

import importlib
import time
import timeit
from typing import Any

import numpy as np

ATTRIBUTE_COUNT = 50
CALLS, ROUNDS = 2000, 100
# What each attribute holds. Integers are compared, and floats and arrays are checked and passed.
VALUES = {"floats": float, "integers": int, "arrays": lambda number: np.full(4, float(number))}


def model(count: int, value: Any) -> Any:
    """An object whose compiled `step` reads this many attributes, and does little with them."""
    reads = "".join(f"    x += self.a{number}\n" for number in range(count))
    namespace: dict[str, Any] = {}
    exec(f"def step(self, x, out):\n{reads}    out[:] = x", namespace)
    step = importlib.import_module("pijit").pijit(namespace["step"], fullgraph=True)
    instance = type("Model", (), {"step": step})()
    for number in range(count):
        setattr(instance, f"a{number}", value(number))
    return instance


def microseconds(instance: Any) -> float:
    """Of one whole call: the guards, the program and the return."""
    names = {"instance": instance, "out": np.zeros(4)}
    timer = timeit.Timer("instance.step(0.5, out)", timer=time.thread_time, globals=names)
    return min(timer.repeat(ROUNDS, CALLS)) / CALLS * 1e6


def main() -> None:
    for name, value in VALUES.items():
        one, many = (microseconds(model(count, value)) for count in (1, ATTRIBUTE_COUNT))
        print(f"{name:<10}1 attribute {one:5.2f} us   {ATTRIBUTE_COUNT} attributes {many:5.2f} us")


if __name__ == "__main__":
    main()
