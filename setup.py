"""Build the C extensions, and ship pijit.pth. Everything else is declared in pyproject.toml."""

import sys
import sysconfig
from pathlib import Path

import numpy
from setuptools import Extension, setup
from setuptools.command.build_py import build_py

for package in (Path("pijit/guards"), Path("pijit/backend")):
    if not package.is_dir():
        sys.exit(f"{package} must be a symbolic link: clone with `git -c core.symlinks=true clone`")

SOURCES = {
    "pijit.hook._hook": sorted(map(str, Path("pijit/hook").glob("*.c"))),
    "pijit.guards._table": ["pijit/guards/table.c"],
    "pijit.backend.targets.llvm.loading._codegen": ["pijit/backend/targets/llvm/loading/codegen.c"],
    "pijit.backend.targets.cuda._queue": sorted(
        map(str, Path("pijit/backend/targets/cuda").glob("*.c"))
    ),
    "pijit.backend.runtime._runtime": [
        "pijit/backend/runtime/program.c",
        "pijit/backend/runtime/arrays.c",
        "pijit/backend/runtime/batches.c",
        "pijit/backend/runtime/sweeps.c",
        "pijit/backend/runtime/notes.c",
        "pijit/backend/runtime/objects.c",
        "pijit/backend/runtime/attributes.c",
        "pijit/backend/runtime/deaths.c",
        "pijit/backend/runtime/entries.c",
        "pijit/backend/runtime/heaps.c",
        "pijit/backend/runtime/lists.c",
        "pijit/backend/runtime/sequences.c",
        "pijit/backend/runtime/threads.c",
        "pijit/backend/runtime/thread_limits.c",
        "pijit/backend/runtime/parallel_for.c",
        "pijit/backend/runtime/ufuncs.c",
        "pijit/backend/runtime/matmul.c",
        "pijit/backend/runtime/matmul_avx2.c",
        "pijit/backend/runtime/matmul_avx512.c",
        "pijit/backend/runtime/draws.c",
        "pijit/backend/runtime/fills.c",
        "pijit/backend/runtime/twister.c",
    ],
}

HEADERS = sorted(
    str(header)
    for folder in {Path(each[0]).parent for each in SOURCES.values()}
    for header in folder.glob("*.h")
)

# Elsewhere the package installs without its core, and runs every function plainly.
supported = (
    sys.implementation.name == "cpython"
    and sys.version_info < (3, 15)
    and sys.platform != "win32"
    and not sysconfig.get_config_var("Py_GIL_DISABLED")
)


class BuildWithStartupFile(build_py):
    """Puts pijit.pth at the top of site-packages, where Python reads it as it starts."""

    def run(self):
        super().run()
        install = self.get_finalized_command("install")
        folder = Path(install.install_lib if self.editable_mode else self.build_lib)
        self.mkpath(str(folder))
        self.copy_file("pijit.pth", str(folder / "pijit.pth"))


setup(
    cmdclass={"build_py": BuildWithStartupFile},
    ext_modules=[
        Extension(
            name,
            sources,
            depends=HEADERS,
            include_dirs=[numpy.get_include()],
            extra_compile_args=[
                "-O2",
                "-ftree-vectorize",
                "-fno-math-errno",
                "-ffp-contract=off",  # draws must round each product, as NumPy's do
                "-fvisibility=hidden",
            ],
        )
        for name, sources in SOURCES.items()
        if supported
    ],
)
