"""The processor that this process sees. Under an emulator, the kernel reports another."""

from __future__ import annotations

import functools

from . import _codegen, codegen

# In the state that the operating system saves.
_AVX, _AVX512 = 0b110, 0b11100110
# On x86-64, by LLVM's names: the leaf of CPUID, the register, the bit, and the state it needs.
_BITS = {
    "fma": (1, "ecx", 12, _AVX),
    "avx2": (7, "ebx", 5, _AVX),
    "avx512vbmi2": (7, "ecx", 6, _AVX512),
    "avx512fp16": (7, "edx", 23, _AVX512),
}
# All the leaves and subleaves that tell LLVM of a model or of instructions that it may choose.
_LEAVES = ((0, 0), (1, 0), (7, 0), (7, 1), (0x24, 0), (0x80000001, 0))
_REGISTERS = ("eax", "ebx", "ecx", "edx")


@functools.cache
def describe() -> tuple[str, frozenset[str]]:
    """What tells it from other processors, and its features. CPUID saves loading LLVM."""
    if not hasattr(_codegen, "cpuid"):
        name, listed = codegen.processor()
        return f"{name} {listed}", frozenset(f[1:] for f in listed.split(",") if f[:1] == "+")
    leaves = {key: dict(zip(_REGISTERS, _codegen.cpuid(*key), strict=True)) for key in _LEAVES}
    del leaves[1, 0]["ebx"]  # which tells the cores apart
    saved = _codegen.saved_state()
    features = frozenset(
        name
        for name, (leaf, register, bit, state) in _BITS.items()
        if leaves[leaf, 0][register] >> bit & 1 and saved & state == state
    )
    return f"{leaves} {saved}", features


def has(feature: str) -> bool:
    return feature in describe()[1]
