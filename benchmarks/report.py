"""Print saved results as Markdown, and draw their chart."""

import argparse
from collections.abc import Iterator

from benchmarks import chart, tables, targets
from benchmarks.cli import saved_results, writable_file
from benchmarks.kernel import SIZES
from benchmarks.kernels import all_cases
from benchmarks.results import Results
from benchmarks.summary import KernelSummary


def paragraphs(results: Results, kernels: list[KernelSummary]) -> Iterator[str]:
    versions = ", ".join(f"{name} {version}" for name, version in results.versions.items())
    yield f"{results.machine}; {versions}."
    if results.limits:
        yield tables.limits_line(results.limits)
    if rows := targets.rows(kernels, results.scaling):
        yield tables.markdown(rows)
    if misses := list(targets.misses(kernels, results.scaling)):
        yield "\n".join(f"- {miss}" for miss in misses)
    yield from map(tables.markdown, tables.all_tables(kernels))


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.report", description=__doc__)
    add = parser.add_argument
    add("results", type=saved_results, metavar="JSON", help="from `python -m benchmarks --json`")
    add("--chart", type=writable_file, metavar="FILE", help="draw the array kernels as SVG")
    options = parser.parse_args(argv)
    kernels = options.results.kernels(all_cases())
    if not kernels:
        parser.error("this file has no measurement of pijit")
    if options.chart:
        if not any(kernel.suite in SIZES and kernel.over_numpy for kernel in kernels):
            parser.error("--chart needs an array kernel under the runners numpy and pijit")
        options.chart.write_text(chart.draw(kernels, options.results.machine))
    print("\n\n".join(paragraphs(options.results, kernels)))


if __name__ == "__main__":
    main()
