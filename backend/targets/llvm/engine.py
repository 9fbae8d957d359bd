"""Turns a module's text into machine code in this process."""

from __future__ import annotations

import collections
import ctypes
import functools
from dataclasses import dataclass
from typing import Any

import llvmlite.binding as llvm

from ...runtime import _runtime

ENTRY = "entry"
_CACHED_MODULES = 256
_cache: collections.OrderedDict[str, Any] = collections.OrderedDict()


@dataclass(frozen=True)
class MachineCode:
    engine: Any  # the code is unloaded with it
    source: str
    has_loops: bool
    was_cached: bool

    @property
    def address(self) -> int:
        return int(self.engine.get_function_address(ENTRY))

    def __str__(self) -> str:
        machine = _target_machine()
        return str(machine.emit_assembly(_optimised(self.source, self.has_loops, machine)))


@functools.cache
def _host() -> tuple[Any, str, Any]:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    for name, address in _runtime.symbols().items():
        link(name, address)
    target = llvm.Target.from_triple(llvm.get_process_triple())
    return target, llvm.get_host_cpu_name(), llvm.get_host_cpu_features()


def _target_machine() -> Any:
    target, cpu, features = _host()
    return target.create_target_machine(cpu, features.flatten(), opt=2, jit=True)


def vector_bytes() -> int:
    return 32 if _host()[2].get("avx2") else 16


def link(name: str, address: int) -> None:
    llvm.add_symbol(name, address)


@functools.cache
def link_vector_routine(name: str) -> bool:
    """Whether glibc's vector library is here and has this routine."""
    try:
        routine = ctypes.CDLL("libmvec.so.1")[name]
    except (OSError, AttributeError):
        return False
    link(name, ctypes.cast(routine, ctypes.c_void_p).value or 0)
    return True


def _optimised(text: str, has_loops: bool, machine: Any) -> Any:
    """Kernels are written vectorised and need only registers. The user's own loops get LLVM's
    simplification pipeline, which takes about as long as generating the code."""
    module = llvm.parse_assembly(text, llvm.create_context())
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    builder = llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(2))
    for function in module.functions:
        if function.is_declaration:
            continue
        if has_loops and function.name == ENTRY:
            passes = builder.getFunctionPassManager()
        else:
            passes = llvm.create_new_function_pass_manager()
            passes.add_sroa_pass()
            passes.add_instruction_combine_pass()
            passes.add_simplify_cfg_pass()
        passes.run(function, builder)
    return module


def load(text: str, has_loops: bool) -> MachineCode:
    """The text holds no address and no name of the user's, so equal graphs share their code."""
    was_cached = text in _cache
    if not was_cached:
        machine = _target_machine()
        engine = llvm.create_mcjit_compiler(_optimised(text, has_loops, machine), machine)
        engine.finalize_object()
        _cache[text] = engine
        if len(_cache) > _CACHED_MODULES:
            _cache.popitem(last=False)
    _cache.move_to_end(text)
    return MachineCode(_cache[text], text, has_loops, was_cached)


def forget() -> None:
    _cache.clear()
