"""The processor time of the first call of a very long function, at several lengths."""

import importlib
import time
from typing import Any

import numpy as np

from benchmarks.kernel import Arguments, Function

LENGTHS = (625, 1250, 2500, 5000)
# Each kind's first line, and its statements. Variables and constants vary as in unrolled formulas.
KINDS = {
    "scalar": ("for i in range(n):", "v{0} = v{1} * 0.25 + a[i] / {3}"),
    "array": ("if n:", "v{0} = v{1} * 0.25 + a / {3}"),
    "branching": ("for i in range(n):", "if v{1} > a[i]: v{0} = v{2} / {3} - a[i]"),
}
VARIABLE_COUNT = 16


def long_function(kind: str, length: int) -> tuple[Function, Arguments]:
    """A function of this many statements, and its arguments."""
    header, statement = KINDS[kind]
    names = [f"v{number}" for number in range(VARIABLE_COUNT)]
    lines = ["def long(a, n):", f"    {' = '.join(names)} = a[0]", f"    {header}"]
    for line in range(length):
        variables = ((line - back) % VARIABLE_COUNT for back in (0, 1, 5))
        lines.append("        " + statement.format(*variables, line + 2))
    namespace: dict[str, Any] = {}
    exec("\n".join([*lines, f"    return {', '.join(names)}"]), namespace)
    return namespace["long"], (np.linspace(1, -1, 100), 100)


def main() -> None:
    pijit = importlib.import_module("pijit")
    function, arguments = long_function("array", 1)
    pijit.pijit(function)(*arguments)  # loads the compiler
    for kind in KINDS:
        for length in LENGTHS:
            function, arguments = long_function(kind, length)
            start = time.process_time()
            report = pijit.explain(function, *arguments)
            seconds = time.process_time() - start
            reasons = "; ".join(dict.fromkeys(item.reason for item in report.breaks))
            counts = f"{len(report.graphs):3} graphs{len(report.kernels):5} kernels"
            print(f"{kind:<10}{length:5} statements{seconds:7.2f} s{counts}  {reasons}", flush=True)


if __name__ == "__main__":
    main()
