"""Stands in for NVIDIA's driver and for CuPy, so that the code for a real GPU runs without one.

The simulator interprets a kernel's source. Here numba-cuda types it, NVVM and the assembler
compile it, and Numba marshals each launch. What then runs, on a GPU's grid, is the text that NVVM
was given, compiled for the CPU. It shows nothing of a GPU's speed, streams or memory model.
"""

import contextlib
import ctypes
import re
import subprocess
import sys
import tempfile
import threading
from pathlib import Path
from types import SimpleNamespace

import llvmlite.binding as llvm
import numpy as np
from numba import cuda
from numba.cuda import codegen, dispatcher

from pijit.backend.targets.cuda.devices import Buffer
from pijit.backend.targets.cuda.simulator import SimulatedArray
from pijit.backend.targets.cuda.views import View

CAPABILITY = (8, 0)
_ONE_GRID = threading.Lock()


class _Kernel:
    def __init__(self, library):
        assert library.get_cubin().code
        (entry,) = [f for f in library._module.functions if f.name == library._entry_name]
        self.types = [str(argument.type) for argument in entry.args]
        texts = [*map(_for_cpu, library.llvm_strs)]
        self.has_barriers = "nvvm_barrier0" in texts[0]
        module = llvm.parse_assembly(_caller(entry.name, self.types))
        for text in texts:
            module.link_in(llvm.parse_assembly(text))
        machine = llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(opt=0)
        self.engine = llvm.create_mcjit_compiler(module, machine)
        self.engine.finalize_object()
        self.entry = ctypes.c_void_p(self.engine.get_function_address("thread"))


def _for_cpu(text):
    text = re.sub(r'^(target |!nvvm|@"llvm.used").*', "", text, flags=re.MULTILINE)
    text = re.sub(r"llvm\.(nvvm\.[\w.]+)", lambda name: name[1].replace(".", "_"), text)
    return text.replace("__nv_", "")


def _caller(name, types):
    """A function that takes the kernel's arguments in an array of words."""
    loads = [
        f"%p{i} = getelementptr i64, ptr %words, i64 {i}\n%a{i} = load {type}, ptr %p{i}"
        for i, type in enumerate(types)
    ]
    arguments = ", ".join(f"{type} %a{i}" for i, type in enumerate(types))
    head = f'declare void @"{name}"({", ".join(types)})\ndefine void @thread(ptr %words) {{'
    return "\n".join([head, *loads, f'call void @"{name}"({arguments})', "ret void }"])


def _word(argument, type):
    if isinstance(argument, int):  # a pointer, or a bool
        argument = (ctypes.c_bool if isinstance(argument, bool) else ctypes.c_int64)(argument)
    bits = 64 if type.endswith("*") else {"float": 32, "double": 64}.get(type) or int(type[1:])
    assert ctypes.sizeof(argument) * 8 == bits
    return bytes(argument).ljust(8, b"\0")


def _install_driver():
    with tempfile.TemporaryDirectory() as folder:
        source, built = Path(__file__).with_name("grid.c"), f"{folder}/grid.so"
        subprocess.run(["cc", "-O1", "-shared", "-fPIC", source, "-o", built], check=True)
        runner = ctypes.CDLL(built, ctypes.RTLD_GLOBAL)
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()

    def get_cufunc(library):
        if not library._cufunc_cache:
            library._cufunc_cache[0] = SimpleNamespace(kernel=_Kernel(library))
        return library._cufunc_cache[0]

    def launch(stream, config, kernel, *arguments):
        assert np.prod(config.block) <= 1024 and config.grid[1] < 2**16
        words = b"".join(_word(*pair) for pair in zip(arguments, kernel.types, strict=True))
        with _ONE_GRID:
            sizes = *config.grid[:2], *config.block[:2]
            runner.run_grid(kernel.entry, words, kernel.has_barriers, *sizes)

    cuda.is_available = lambda: True
    dispatcher.get_current_device = lambda: SimpleNamespace(compute_capability=CAPABILITY)
    dispatcher.launch = launch
    dispatcher._Kernel.bind = lambda kernel: kernel.library.get_cufunc()
    codegen.CUDACodeLibrary._ensure_cc = lambda library, given: CAPABILITY
    codegen.CUDACodeLibrary.get_cufunc = get_cufunc


class _MemoryPointer:
    def __init__(self, memory, offset):
        self.mem, self.ptr = memory, memory.ptr + offset

    def __add__(self, offset):
        return _MemoryPointer(self.mem, self.ptr - self.mem.ptr + offset)


def _unowned(ptr, size, owner):
    return SimpleNamespace(ptr=ptr, size=size, owner=owner, device_id=0)


def _alloc(size):
    memory = np.full(size, 0xFF, np.uint8)
    return _MemoryPointer(_unowned(View.of(memory).address, size, memory), 0)


def _ndarray(shape, dtype, memptr, strides):
    buffer = Buffer(memptr.mem.ptr, memptr.mem.size, memptr)
    return SimulatedArray(buffer, View(memptr.ptr, shape, strides, dtype))


@np.errstate(all="ignore")
def _matmul(a, b, out):
    np.matmul(a.view.array(), b.view.array(), out=out.view.array())


def _install_cupy():
    runtime = SimpleNamespace(
        getDevice=lambda: 0,
        memcpy=lambda dst, src, size, kind: ctypes.memmove(dst, src, size),
        memcpyAsync=lambda dst, src, size, kind, stream: ctypes.memmove(dst, src, size),
        memcpyDeviceToHost=2,
        memcpyHostToDevice=1,
        memsetAsync=lambda ptr, value, size, stream: ctypes.memset(ptr, value, size),
        streamSynchronize=lambda stream: None,
    )
    sys.modules["cupy.cuda"] = SimpleNamespace(
        MemoryPointer=_MemoryPointer,
        Stream=SimpleNamespace(null=contextlib.nullcontext()),
        UnownedMemory=_unowned,
        alloc=_alloc,
        runtime=runtime,
    )
    sys.modules["cupy"] = SimpleNamespace(
        __spec__=True, cuda=sys.modules["cupy.cuda"], matmul=_matmul, ndarray=_ndarray
    )


def install():
    _install_driver()
    _install_cupy()
