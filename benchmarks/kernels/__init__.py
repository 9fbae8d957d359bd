"""The kernels. Each module here is a group, and each ``@kernel`` in it is found unasked."""

import importlib
import pkgutil

from benchmarks.kernel import Case, Kernel


def all_kernels() -> list[Kernel]:
    groups = (f"{__name__}.{module.name}" for module in pkgutil.iter_modules(__path__))
    return [
        value
        for group in groups
        for value in vars(importlib.import_module(group)).values()
        if isinstance(value, Kernel)
    ]


def all_cases() -> list[Case]:
    return [Case(kernel, size) for kernel in all_kernels() for size in kernel.extents]
