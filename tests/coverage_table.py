"""Writes the tables at the end of docs/numpy.md. Usage: ``python -m tests.coverage_table``."""

from collections import defaultdict
from pathlib import Path

from pijit.backend.ops import UFUNCS
from pijit.capture.numpy import functions, library  # noqa: F401
from pijit.capture.numpy.catalogue import BREAKS, PURE, SIZED_BY_DATA, TRACED, WRITING
from pijit.capture.numpy.table import MODELS

MODELLED = {*MODELS, *library.MODULES, "np.fromiter"}
PAGE = Path(__file__).parent.parent / "docs" / "numpy.md"
MARKER = "<!-- The rest is written by `python -m tests.coverage_table`. -->\n"
KINDS = {"b": "bool", "i": "signed", "u": "unsigned", "f": "float", "c": "complex"}


def listed(names):
    return ", ".join(f"`{name}`" for name in sorted(names))


def table(heading, columns, rows):
    lines = [columns, ["---"] * len(columns), *rows]
    return f"\n## {heading}\n\n" + "".join(f"| {' | '.join(line)} |\n" for line in lines)


def by_namespace(names):
    groups = defaultdict(list)
    for name in names:
        namespace, _, last = name.rpartition(".")
        groups[f"`{namespace}`" if namespace else "Array methods"].append(last)
    return [(namespace, listed(groups[namespace])) for namespace in sorted(groups)]


def tables():
    ufuncs = defaultdict(set)
    for ufunc, op in UFUNCS.items():
        ufuncs[", ".join(KINDS[kind] for kind in KINDS if kind in op.kinds)].add(ufunc.__name__)
    plain = PURE - SIZED_BY_DATA - MODELLED - TRACED
    columns = ("Namespace", "Names")
    return "".join(
        [
            table(
                "Ufuncs that fuse",
                ("Dtypes", "Names"),
                [(k, listed(ufuncs[k])) for k in sorted(ufuncs)],
            ),
            table("Functions with a model", columns, by_namespace(MODELLED)),
            table("Functions that are traced", columns, by_namespace(TRACED)),
            table("Host operations", columns, by_namespace(plain)),
            table(
                "Host operations sized by their data",
                columns,
                by_namespace(SIZED_BY_DATA - MODELLED),
            ),
            table(
                "Host operations that write to an argument",
                columns,
                by_namespace(WRITING - MODELLED),
            ),
            table(
                "Graph breaks", ("Reason", "Names"), [(why, listed(x)) for why, x in BREAKS.items()]
            ),
        ]
    )


def page():
    return PAGE.read_text().partition(MARKER)[0] + MARKER + tables()


if __name__ == "__main__":
    PAGE.write_text(page())
