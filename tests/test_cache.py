"""The disk cache of machine code, and the life of that code in memory."""

import errno
import gc
import os
import platform
import stat
import subprocess
import sys
import weakref

import numpy as np
import pytest

from pijit import pijit, reset, stats
from pijit.backend import cache
from pijit.backend.targets.llvm import codegen, elf, engine
from tests.support import check_compiled

X = np.linspace(0, 1, 1000)
SCRIPT = """
import sys
import numpy as np
from pijit import pijit, stats

def f(x, rng):
    total = 0.0
    for k in range(3):
        total += np.sin(x * k).max() + np.linalg.det(np.eye(2) * rng.normal()) + np.exp(total)
    return total

x = np.linspace(0, 1, 1000)
assert np.isclose(pijit(f)(x, np.random.default_rng(0)), f(x, np.random.default_rng(0)), 1e-13)
has_llvm = "libllvmlite" in open("/proc/self/maps").read()
print(stats().kernels_compiled > 0, stats().cache_hits > 0, has_llvm)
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


def test_processes_share_entries_and_a_warm_one_needs_no_llvm(folder):
    def start():
        return subprocess.Popen([sys.executable, "-c", SCRIPT], stdout=subprocess.PIPE, text=True)

    racers = [start() for _ in range(3)]
    said = [racer.communicate()[0] for racer in racers]
    assert all(racer.returncode == 0 for racer in racers) and "True False True\n" in said
    assert len(entries(folder)) == 1
    needs_llvm = platform.machine() != "x86_64"
    assert start().communicate()[0] == f"False True {needs_llvm}\n"


def test_an_entry_is_found_by_structure_and_not_by_name():
    assert not is_loaded_from_disk()
    assert is_loaded_from_disk(lambda other: other * 2 + 1)
    assert not is_loaded_from_disk(lambda other: other * 2 + 3)


def test_another_toolchain_or_processor_has_its_own_entries(monkeypatch):
    is_loaded_from_disk()
    monkeypatch.setattr(engine, "_toolchain", engine._toolchain.__wrapped__)
    assert is_loaded_from_disk()
    monkeypatch.setattr(engine.llvmlite, "__version__", "0.0")
    assert not is_loaded_from_disk()
    monkeypatch.setattr(engine, "_processor", lambda: "another")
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
    data[100] ^= 1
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
    (other,) = entries(folder)
    is_loaded_from_disk()
    (entry,) = set(entries(folder)) - {other}
    DAMAGE[damage](entry, other)
    assert not is_loaded_from_disk()
    assert is_loaded_from_disk()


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
    (entry,) = entries(folder)
    others = [folder / "notes.txt", entry.parent / "mine.code"]
    for other in others:
        other.write_text("keep")
    assert cache.usage() == (1, entry.stat().st_size)
    assert cache.clear() == 1 and entries(folder) == sorted(others)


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
