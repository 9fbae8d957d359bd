"""The disk cache of machine code, and the life of that code in memory."""

import errno
import gc
import os
import pathlib
import platform
import re
import stat
import subprocess
import sys
import weakref

import numpy as np
import pytest

from pijit import pijit, reset, stats
from pijit.backend import cache
from pijit.backend.exits import Settings
from pijit.backend.ir.graph import Node, Value
from pijit.backend.ir.parser import parse_graph
from pijit.backend.ir.sizes import Affine, linear_form
from pijit.backend.ir.structure import Structure
from pijit.backend.ir.types import INDEX
from pijit.backend.records import fields_of
from pijit.backend.targets.llvm.loading import codegen, elf, engine, recall, storing
from tests.support import check, check_compiled, mismatches, outcome

X = np.linspace(0, 1, 1000)
SURROUNDINGS = recall.surroundings
SCRIPT = """
import sys
import numpy as np
from pijit import pijit, stats

def f(x, rng):
    total = 0.0
    for k in range(3):
        total += np.sin(x + k).max() + np.linalg.det(np.eye(2) * rng.normal()) + np.exp(total)
    return total

x = np.linspace(0, 1, 1000)
assert np.isclose(pijit(f)(x, np.random.default_rng(0)), f(x, np.random.default_rng(0)), 1e-13)
has_llvm = "libllvmlite" in open("/proc/self/maps").read()
has_passes = any(name.endswith((".tracer", ".pipeline", ".emitter")) for name in sys.modules)
print(stats().kernels_compiled > 0, stats().cache_hits > 0, has_llvm, has_passes)
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("PIJIT_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


def affine(x):
    return x * 2 + 1


def entries(folder):
    return sorted(path for path in folder.rglob("*") if path.is_file())


def is_loaded_from_disk(function=affine):
    reset()
    before = stats()
    assert np.array_equal(pijit(function)(X), function(X))
    hits, compiled = (
        getattr(stats(), name) - getattr(before, name)
        for name in ("cache_hits", "kernels_compiled")
    )
    assert hits + compiled == 1
    return bool(hits)


def test_processes_share_entries_and_a_warm_one_needs_no_compiler(folder):
    def start():
        return subprocess.Popen([sys.executable, "-c", SCRIPT], stdout=subprocess.PIPE, text=True)

    racers = [start() for _ in range(3)]
    said = [racer.communicate()[0] for racer in racers]
    assert all(racer.returncode == 0 for racer in racers) and "True False True True\n" in said
    assert len(entries(folder)) == 4  # machine code, program, version, and the list of those
    needs_llvm = platform.machine() != "x86_64"
    assert start().communicate()[0] == f"False True {needs_llvm} False\n"


def test_an_entry_is_found_by_structure_and_not_by_name():
    assert not is_loaded_from_disk()
    assert is_loaded_from_disk(lambda other: other * 2 + 1)
    assert not is_loaded_from_disk(lambda other: other * 2 + 3)


def test_another_toolchain_or_processor_has_its_own_entries(monkeypatch):
    monkeypatch.setattr(engine, "toolchain", engine.toolchain.__wrapped__)
    monkeypatch.setattr(recall, "surroundings", SURROUNDINGS.__wrapped__)
    is_loaded_from_disk()
    assert is_loaded_from_disk()
    monkeypatch.setattr(engine.llvmlite, "__version__", "0.0")
    assert not is_loaded_from_disk()
    monkeypatch.setattr(engine.processor, "describe", lambda: ("another", frozenset()))
    assert not is_loaded_from_disk()


def test_the_cache_is_private_whatever_the_umask(folder):
    before = os.umask(0)
    try:
        is_loaded_from_disk()
    finally:
        os.umask(before)
    assert {stat.S_IMODE(p.stat().st_mode) for p in [folder, *folder.rglob("*")]} == {0o700, 0o600}


def flip_a_bit(entry, other):
    data = bytearray(entry.read_bytes())
    data[50] ^= 1
    entry.write_bytes(data)


DAMAGE = {
    "empty": lambda entry, other: entry.write_bytes(b""),
    "truncated": lambda entry, other: entry.write_bytes(entry.read_bytes()[:-1]),
    "flipped": flip_a_bit,
    "misplaced": lambda entry, other: entry.write_bytes(other.read_bytes()),
    "writable by others": lambda entry, other: entry.chmod(0o666),
    "a link": lambda entry, other: (entry.replace(other), entry.symlink_to(other)),
    "a pipe": lambda entry, other: (entry.unlink(), os.mkfifo(entry, 0o600)),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_doubtful_entry_is_rebuilt(folder, damage):
    is_loaded_from_disk(lambda x: x - 5)
    others = entries(folder)
    is_loaded_from_disk()
    for entry, other in zip(set(entries(folder)) - set(others), others, strict=True):
        DAMAGE[damage](entry, other)
    assert not is_loaded_from_disk()
    assert is_loaded_from_disk()


def test_any_entry_of_a_program_may_be_lost(folder):
    is_loaded_from_disk()
    found = []
    for entry in entries(folder):
        entry.unlink()
        found.append(is_loaded_from_disk())
    assert sorted(found) == [False, True, True, True] and len(entries(folder)) == 4


def test_the_entry_of_another_user_is_not_run(monkeypatch):
    is_loaded_from_disk()
    monkeypatch.setattr(os, "geteuid", lambda: os.getuid() + 1)
    assert not is_loaded_from_disk()


def test_a_folder_that_cannot_be_made_costs_only_speed(folder):
    folder.write_text("a file")
    assert not is_loaded_from_disk() and not is_loaded_from_disk()
    assert cache.usage() == (0, 0) and cache.clear() == 0


def test_a_full_disk_leaves_nothing_behind(folder, monkeypatch):
    def fail(*paths):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "replace", fail)
    assert not is_loaded_from_disk() and not entries(folder)


def test_the_least_recently_used_entries_make_room(monkeypatch):
    monkeypatch.setattr(cache, "LIMIT", 256 * 3500)
    keys = [bytes([7, k]) * 16 for k in range(4)]
    for age, key in enumerate(keys[:3]):
        cache.store(key, bytes(1000))
        os.utime(cache._path(key), (age, age))
    assert cache.fetch(keys[0])
    cache.store(keys[3], bytes(1000))
    assert [bool(cache.fetch(key)) for key in keys] == [True, False, True, True]
    for number in range(1500):
        cache.store(cache.key_of(str(number)), bytes(1000))
    assert cache.LIMIT / 2 < cache.usage()[1] <= cache.LIMIT


def test_clearing_spares_what_is_not_an_entry(folder):
    is_loaded_from_disk()
    own = entries(folder)
    others = [folder / "notes.txt", own[0].parent / "mine.code"]
    for other in others:
        other.write_text("keep")
    assert cache.usage() == (4, sum(entry.stat().st_size for entry in own))
    assert cache.clear() == 4 and entries(folder) == sorted(others)


def test_the_default_folder_is_the_platforms(monkeypatch, tmp_path):
    monkeypatch.delenv("PIJIT_CACHE_DIR")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    assert cache.directory() == str(tmp_path / "pijit")
    monkeypatch.setenv("XDG_CACHE_HOME", "not/absolute")
    monkeypatch.setenv("HOME", str(tmp_path))
    usual = "Library/Caches" if sys.platform == "darwin" else ".cache"
    assert cache.directory() == str(tmp_path / usual / "pijit")


def test_llvm_loads_what_the_small_loader_cannot(monkeypatch):
    monkeypatch.setattr(elf, "can_load", lambda image: False)
    check_compiled(lambda x: np.tan(x * 0.125).max() + np.cos(x[5]), X, bits=False)


def test_machine_code_is_freed_with_its_function():
    reset()
    compiled = pijit(lambda x: x * 3 - 1)
    compiled(X)
    (memory,) = (weakref.ref(loaded.memory) for loaded in engine._loaded.values())
    del compiled
    gc.collect()
    assert memory() is None


def test_an_entry_too_long_to_optimise_gives_the_same_answers(monkeypatch):
    def run(x, small):
        for k in range(len(x)):
            x[k] = np.sqrt(x[k]) + (small * k).max() // 3
        return x * 2 + np.sort(x)

    sizes = []
    for limit in (10**6, 0):
        monkeypatch.setattr(codegen, "_MOST_LINES", dict.fromkeys(codegen.Effort, limit))
        reset()
        cache.clear()
        check_compiled(run, X, np.arange(5), host_ops=1)
        sizes.append(cache.usage()[1])
    assert sizes[0] < sizes[1]


@pytest.fixture
def recalled(monkeypatch):
    """Has an item for each program that was taken whole from the disk."""
    seen, loads = [], storing.loads
    monkeypatch.setattr(storing, "loads", lambda *given: seen.append(1) or loads(*given))
    return seen


def function_of(source, filename="<test>"):
    names = {"np": np}
    exec(compile(source, filename, "exec"), names)
    return names["f"]


WARNING = """
def f(x, rng):
    y = np.log(x - 0.5) / x
    for k in range(3):
        y = y + np.sort(x) * rng.normal()
    print("", end="")
    return y, np.sum(np.exp(x * 709.7)), np.linalg.inv(np.eye(2) * x[1]), np.i0(x + 800)
"""


def test_a_recalled_program_warns_from_its_own_lines(recalled):
    source = WARNING
    for number, prefix in enumerate(["", "\n\n"]):
        function = function_of(prefix + source, f"private{number}.py")
        arguments = [X, np.random.default_rng(0)]
        want, got = outcome(function, arguments), outcome(pijit(function), arguments)
        assert len(want.warnings) == 3 and not mismatches(want, got, bits=False)
        assert bool(recalled) == bool(number)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("x + 0.0", "x + -0.0"),
        ("x - y", "y - x"),
        ("x[1:] * 2", "x[:-1] * 2"),
        ("(x * y).sum(0)", "(x * y).sum(1)"),
        ("x * y", "x * y.T"),
        ("np.sort(x, 0) * 2", "np.sort(x, 1) * 2"),
        ("(x * 2).astype('f4')", "(x * 2).astype('i4')"),
        ("1 / x", "np.errstate(divide='ignore')(lambda: 1 / x)()"),
    ],
)
def test_a_program_is_not_recalled_for_a_graph_that_differs(one, other):
    x = -np.arange(1600.0).reshape(40, 40)
    for expression in (one, other):
        check(function_of(f"def f(x, y): return {expression}"), x, x + 3, native=False)


def test_a_program_is_recalled_only_for_its_own_settings_and_sources(
    recalled, monkeypatch, tmp_path
):
    def is_recalled(**options):
        recalled.clear()
        pijit(affine, **options)(X)
        return bool(recalled)

    (source := tmp_path / "backend" / "passes" / "fuse.py").parent.mkdir(parents=True)
    source.write_text("one")
    monkeypatch.setattr(recall, "_BACKEND", str(tmp_path / "backend"))
    monkeypatch.setattr(recall, "surroundings", SURROUNDINGS.__wrapped__)
    assert [is_recalled(), is_recalled(), is_recalled(exact=True)] == [False, True, False]
    for change in (
        lambda: source.write_text("another"),
        lambda: monkeypatch.setenv("PIJIT_NUM_THREADS", "77"),
        lambda: monkeypatch.setattr(np, "__version__", "2.99.0"),
    ):
        change()
        assert [is_recalled(), is_recalled()] == [False, True]


def test_the_key_covers_every_part_of_a_graph_and_of_its_settings():
    """Whoever adds to these decides whether `Structure` and `recall` must look at the addition."""
    assert list(fields_of(Node)) == ["op", "args", "results", "attrs", "body", "target", "origins"]
    keyed, derived = {"_type", "low", "high", "binder", "form"}, {"node", "serial", "known"}
    assert vars(Value(INDEX)).keys() == keyed | derived | {
        "dtype",
        "is_array",
        "is_scalar",
        "shape",
    }
    keyed, live = {"exact", "errors_raise", "refuted"}, {"poll", "refute", "on_difference"}
    assert fields_of(Settings).keys() == keyed | live | {"verify", "keeps_gil", "hurries"}


def test_nothing_that_shapes_a_program_reads_surroundings_that_the_key_lacks():
    reads = re.compile(r"\bos\.(environ|getenv|cpu_count|sched_|sysconf)|/proc/|/sys/|np\.get")
    backend = pathlib.Path(recall._BACKEND)
    folders = "ir", "ops", "passes", "loops", "targets/native", "targets/llvm"
    files = [file for folder in folders for file in (backend / folder).rglob("*.py")]
    assert [file.name for file in files if reads.search(file.read_text())] == []


def test_integers_that_are_known_not_to_wrap_are_told_from_those_that_may():
    text = "graph (%a: i64, %b: i64):\n  %c: i64 = add %a, %b\n  exit %c {number=0}"
    plain, told = parse_graph(text), parse_graph(text)
    linear_form(plain.body.nodes[0].result)
    assert Structure(plain).data == Structure(told).data
    told.body.nodes[0].result.form = Affine.plus(*map(linear_form, told.inputs))
    assert Structure(plain).data != Structure(told).data
