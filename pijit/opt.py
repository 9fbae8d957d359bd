"""`pijit opt`: read a graph that PIJIT_DUMP wrote, run passes on it, and print the result."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path


class _Problem(Exception):
    """What is wrong with the file or the passes, for the user."""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("file", type=Path, metavar="FILE", help="a graph as text: a dump's .ir or .src file")
    add(
        "--passes",
        nargs="+",
        action="extend",
        default=[],
        metavar="NAME",
        help="in order, with spaces or commas between them; with none, the graph is only checked",
    )
    add(
        "--format",
        choices=("operations", "types", "sources", "dot"),
        default="types",
        help="a level of detail, or a Graphviz picture (default: types)",
    )


def run(options: argparse.Namespace) -> int:
    names = " ".join(options.passes).replace(",", " ").split()
    try:
        sys.stdout.write(_optimised(options.file, names, options.format))
    except _Problem as problem:
        print(f"pijit opt: {problem}", file=sys.stderr)
        return 1
    return 0


def _optimised(path: Path, names: Sequence[str], format: str) -> str:
    # Imported here, as the command's other uses must start without NumPy.
    from .backend.exits import Settings
    from .backend.ir.dot import draw_graph
    from .backend.ir.parser import ParseError, Parser
    from .backend.ir.printer import Detail, print_graph
    from .backend.ir.verifier import InvalidGraph
    from .backend.passes.partition import cluster_of
    from .backend.passes.pipeline import PASSES, verify_all

    for name in names:
        if name not in PASSES:
            raise _Problem(f"there is no pass {name!r}: the passes are {', '.join(PASSES)}")
    try:
        parser = Parser(path.read_text(encoding="utf-8-sig"))
        graph = parser.graph()
    except OSError as error:
        raise _Problem(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise _Problem(f"{path}: it is not text in UTF-8") from None
    except ParseError as error:
        hint = "; a .ops file has no types, so give the .ir or .src" * (path.suffix == ".ops")
        raise _Problem(f"{path}: {error}{hint}") from None
    doing = "the verifier"
    try:
        verify_all(graph)
        for name in names:
            doing = f"the pass {name}"
            PASSES[name](graph, Settings())
            verify_all(graph)
    except InvalidGraph as error:
        place = f" {parser.places[error.node]}:" if error.node in parser.places else ""
        cause = "" if doing == "the verifier" else f" after {doing},"
        raise _Problem(f"{path}:{place}{cause} {error}") from None
    except Exception as error:  # passes trust the attributes and the order that the compiler gives
        raise _Problem(f"{path}: {doing} cannot take this graph: {error!r}") from None
    if format == "dot":
        return draw_graph(graph, cluster_of)
    return print_graph(graph, Detail(format), cluster_of)
