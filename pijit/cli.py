"""The `pijit` command, which is also `python -m pijit`."""

from __future__ import annotations

import argparse
import os
import sys

from . import api, autojit, launch, logs, opt


def main(arguments: list[str] | None = None) -> int:
    options = _parser().parse_args(arguments)
    status: int = options.command(options)
    return status


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="pijit", description="A JIT compiler for unmodified NumPy programs."
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    run = commands.add_parser(
        "run",
        help="run a program, and compile what is hot in it",
        usage="pijit run [--report] (SCRIPT | -m MODULE) [ARGUMENT ...]",
    )
    run.add_argument("--report", action="store_true", help="end with a table of what was hot")
    run.add_argument("-m", action="store_true", dest="is_module", help="name a module, not a file")
    run.add_argument("program", nargs=argparse.PARSER, metavar="SCRIPT", help="and its arguments")
    run.set_defaults(command=_run, parser=run)

    cache = commands.add_parser("cache", help="show or empty the cache of machine code")
    cache.add_argument("action", choices=("info", "clear"))
    cache.set_defaults(command=_cache)

    passes = commands.add_parser("opt", help="run passes on a graph that PIJIT_DUMP wrote")
    opt.add_arguments(passes)
    passes.set_defaults(command=opt.run)
    return parser


def _run(options: argparse.Namespace) -> int:
    target, *arguments = options.program
    if not (options.is_module or os.access(target, os.R_OK)):
        options.parser.error(f"cannot open {target!r}")
    os.environ["PIJIT"] = os.environ.get("PIJIT") or "1"  # for Pythons that the program starts
    if options.report:
        logs.EXTRA_TOPICS.add("summary")
    try:
        autojit.start()
    except (ValueError, ModuleNotFoundError) as error:
        options.parser.error(str(error))
    (launch.run_module if options.is_module else launch.run_script)(target, arguments)
    return 0


def _cache(options: argparse.Namespace) -> int:
    if not api.HAS_CORE:
        print(api.why_no_core(), file=sys.stderr)
        return 1
    from .backend import cache

    try:
        if options.action == "clear":
            print(f"Removed {cache.clear()} entries from {cache.directory()}")
        else:
            entries, size = cache.usage()
            print(f"Folder:  {cache.directory()}")
            print(f"Entries: {entries}")
            print(f"Size:    {size / 2**20:.1f} MiB of at most {cache.LIMIT / 2**20:.0f} MiB")
    except OSError as error:
        print(f"pijit cache: {error}", file=sys.stderr)
        return 1
    return 0
