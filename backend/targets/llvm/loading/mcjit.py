"""Loads object files with LLVM's own linker, which knows every processor but is slow to import."""

from __future__ import annotations

from collections.abc import Sequence

import llvmlite.binding as llvm

from ...native.symbols import address_of
from ..functions import ENTRY

llvm.initialize_native_target()
llvm.initialize_native_asmprinter()


def load(images: Sequence[bytes], imports: Sequence[str]) -> tuple[int, object]:
    """The address of the entry, and what keeps it loaded."""
    for name in imports:
        llvm.add_symbol(name, address_of(name))
    machine = llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(jit=True)
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine)
    for image in images:
        engine.add_object_file(llvm.ObjectFileRef.from_data(image))
    engine.finalize_object()
    return engine.get_function_address(ENTRY), engine
