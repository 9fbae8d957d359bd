"""Stands in for NVIDIA's driver and for CuPy, so that the code for a real GPU runs without one.

The simulator interprets a kernel's source. Here numba-cuda types it, and NVVM and the assembler
compile it. What then runs, on a GPU's grid, is the text that NVVM
was given, compiled for the CPU. It shows nothing of a GPU's speed, streams or memory model.
"""

import ctypes
import re
import subprocess
import sys
import tempfile
import threading
from pathlib import Path
from types import SimpleNamespace

import llvmlite.binding as llvm
from numba import cuda
from numba.cuda import codegen, dispatcher

from pijit.backend.targets.cuda.simulator import Simulator

CAPABILITY = (8, 0)
_ONE_GRID = threading.Lock()
_KERNELS = []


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
    """A function that takes the kernel's arguments as cuLaunchKernel does."""
    loads = [
        f"%w{i} = getelementptr ptr, ptr %words, i64 {i}\n%p{i} = load ptr, ptr %w{i}\n"
        f"%a{i} = load {type}, ptr %p{i}"
        for i, type in enumerate(types)
    ]
    arguments = ", ".join(f"{type} %a{i}" for i, type in enumerate(types))
    head = f'declare void @"{name}"({", ".join(types)})\ndefine void @thread(ptr %words) {{'
    return "\n".join([head, *loads, f'call void @"{name}"({arguments})', "ret void }"])


def _install_driver():
    """Gives the function that launches."""
    with tempfile.TemporaryDirectory() as folder:
        source, built = Path(__file__).with_name("grid.c"), f"{folder}/grid.so"
        subprocess.run(["cc", "-O1", "-shared", "-fPIC", source, "-o", built], check=True)
        runner = ctypes.CDLL(built, ctypes.RTLD_GLOBAL)
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()

    def get_cufunc(library):
        if not library._cufunc_cache:
            library._cufunc_cache[0] = SimpleNamespace(handle=len(_KERNELS))
            _KERNELS.append(_Kernel(library))
        return library._cufunc_cache[0]

    def launch(handle, across, down, deep, x, y, z, shared, stream, arguments, extra):
        assert 0 < x * y * z <= 1024 and z <= 64 and across < 2**31 and down < 2**16 and deep == 1
        kernel, words = _KERNELS[handle], ctypes.c_void_p(arguments)
        with _ONE_GRID:
            runner.run_grid(kernel.entry, words, kernel.has_barriers, across, down, x, y, z)

    cuda.is_available = lambda: True
    dispatcher.get_current_device = lambda: SimpleNamespace(compute_capability=CAPABILITY)
    dispatcher._Kernel.bind = lambda kernel: kernel.library.get_cufunc()
    codegen.CUDACodeLibrary._ensure_cc = lambda library, given: CAPABILITY
    codegen.CUDACodeLibrary.get_cufunc = get_cufunc
    return launch


def _install_cupy(launch):
    """All but its launches are the simulator's."""
    device = Simulator()
    runtime = SimpleNamespace(
        getDevice=lambda: 0,
        getDeviceCount=lambda: 1,
        memGetInfo=lambda: (device.memory, device.memory),
        memcpyAsync=device.copy,
        memsetAsync=device.fill,
        setDevice=lambda number: None,
        streamSynchronize=device.wait,
    )
    sys.modules["cupy.cuda"] = SimpleNamespace(
        MemoryPointer=device.pointer,
        UnownedMemory=device.borrow,
        alloc=device.allocate,
        driver=SimpleNamespace(launchKernel=launch),
        get_current_stream=device.current_stream,
        runtime=runtime,
    )
    sys.modules["cupy"] = SimpleNamespace(
        __spec__=True, cuda=sys.modules["cupy.cuda"], matmul=device.matmul, ndarray=device.array
    )


def install():
    _install_cupy(_install_driver())
