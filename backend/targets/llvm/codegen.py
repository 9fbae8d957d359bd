"""All that needs LLVM itself, which takes longer to import than a cached program takes to start.

Each call into LLVM releases the GIL, and a background thread may wait long to get it back. So the
calls are few, and the tools are made once.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterator
from typing import Any

import llvmlite.binding as llvm

from .abi import ENTRY, Loops

# Optimising a function takes more than linear time. An entry with more lines than this is left as
# it is written, which costs it a few times in speed; its kernels are still optimised.
_MOST_LINES, _MOST_LINES_WITH_LOOPS = 15_000, 40_000

llvm.initialize_native_target()
llvm.initialize_native_asmprinter()


@functools.cache
def processor() -> tuple[str, str]:
    """Its name and its features."""
    return llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()


def _new_machine() -> Any:
    target = llvm.Target.from_triple(llvm.get_process_triple())
    return target.create_target_machine(*processor(), opt=2, jit=True)


class _Tools:
    """Kernels are written vectorised and need only registers. Loops of scalars get LLVM's
    simplification pipeline, which takes about as long as generating the code."""

    def __init__(self) -> None:
        machine = self.machine = _new_machine()
        self.header = (
            f'target triple = "{machine.triple}"\ntarget datalayout = "{machine.target_data}"\n'
        )
        self.builder = llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(2))
        self.for_loops = self.builder.getFunctionPassManager()
        self.for_all = llvm.create_new_module_pass_manager()
        self.for_all.add_sroa_pass()
        self.for_all.add_instruction_combine_pass()
        self.for_all.add_simplify_cfg_pass()


_tools = functools.cache(_Tools)


@contextlib.contextmanager
def _optimised(text: str, loops: Loops) -> Iterator[Any]:
    tools = _tools()
    with (
        llvm.create_context() as context,
        llvm.parse_assembly(tools.header + text, context) as module,
    ):
        lines = text.count("\n", text.index(f"@{ENTRY}("))
        is_too_long = lines > (_MOST_LINES if loops is Loops.NONE else _MOST_LINES_WITH_LOOPS)
        for attribute in ("noinline", "optnone") if is_too_long else ():
            module.get_function(ENTRY).add_function_attribute(attribute)
        tools.for_all.run(module, tools.builder)
        if loops is Loops.OF_SCALARS and not is_too_long:
            tools.for_loops.run(module.get_function(ENTRY), tools.builder)
        yield module


def object_file(text: str, loops: Loops) -> bytes:
    with _optimised(text, loops) as module:
        return bytes(_tools().machine.emit_object(module))


def assembly(text: str, loops: Loops) -> str:
    with _optimised(text, loops) as module:
        return str(_tools().machine.emit_assembly(module))


def load(image: bytes, symbols: dict[str, int]) -> tuple[int, object]:
    """The address of an object file's entry, and what keeps it loaded, on any processor."""
    for name, address in symbols.items():
        llvm.add_symbol(name, address)
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), _new_machine())
    engine.add_object_file(llvm.ObjectFileRef.from_data(image))
    engine.finalize_object()
    return engine.get_function_address(ENTRY), engine
