"""The disk cache of machine code. Whatever goes wrong with the disk costs only speed.

An entry is a file that holds a seal, and then the code. The seal is a digest of the code under the
entry's key, so a damaged or misplaced entry is taken for a missing one. Entries appear by renaming,
so processes need no lock. Each of 256 subfolders keeps to its share of the limit, which lets a
writer make room without listing the whole cache.
"""

from __future__ import annotations

import contextlib
import os
import stat
import sys
from _blake2 import blake2b  # `hashlib` would load OpenSSL, which takes longer than an entry

LIMIT = 256 * 2**20  # bytes
_SHARDS = 256
_DIGEST_BYTES = 32
_OWN_NAME = r"[0-9a-f]{64}\.code(\.\w+)?"  # an entry, or one that is being written
_CODE = (".py", ".pyc", ".so")

# Entries that go from one process to another whatever becomes of the disk.
outgoing: dict[bytes, bytes] | None = None  # if set, what is stored is added to it
incoming: dict[bytes, bytes] = {}  # each is given once, in place of its file


def directory() -> str:
    """Importing `platformdirs` for these two conventions would take as long as a warm start."""
    usual = "~/Library/Caches" if sys.platform == "darwin" else "~/.cache"
    caches = os.environ.get("XDG_CACHE_HOME", "")
    caches = caches if os.path.isabs(caches) else os.path.expanduser(usual)
    return os.environ.get("PIJIT_CACHE_DIR") or os.path.join(caches, "pijit")


def key_of(*parts: str) -> bytes:
    return blake2b("\0".join(parts).encode(), digest_size=_DIGEST_BYTES).digest()


def stamp(status: os.stat_result) -> tuple[int, int]:
    """As Python tells whether a module has changed: by its size and its time."""
    return status.st_size, status.st_mtime_ns


def stamps(folder: str) -> list[object]:
    """Of all the code below a folder. Links are not followed."""
    with os.scandir(folder) as scan:
        entries = sorted(scan, key=lambda entry: entry.name)
    return [
        stamps(entry.path) if entry.is_dir() else (entry.name, stamp(entry.stat()))
        for entry in entries
        if entry.name.endswith(_CODE)
        or (entry.is_dir(follow_symlinks=False) and entry.name != "__pycache__")
    ]


def _seal(key: bytes, code: bytes) -> bytes:
    return blake2b(code, key=key, digest_size=_DIGEST_BYTES).digest()


def _path(key: bytes) -> str:
    return os.path.join(directory(), key[:1].hex(), f"{key.hex()}.code")


def _open_privately(path: str, flags: int) -> int:
    return os.open(path, flags | os.O_NOFOLLOW | os.O_NONBLOCK, 0o600)


def _is_trusted(status: os.stat_result) -> bool:
    """Whether only this user can have written it. It is about to be run."""
    is_private = status.st_uid == os.geteuid() and not status.st_mode & 0o022
    return is_private and stat.S_ISREG(status.st_mode) and status.st_size <= LIMIT // _SHARDS


def fetch(key: bytes) -> bytes | None:
    if code := incoming.pop(key, None):
        return code
    try:
        with open(_path(key), "rb", buffering=0, opener=_open_privately) as file:
            entry = file.readall() if _is_trusted(os.fstat(file.fileno())) else b""
            with contextlib.suppress(OSError):
                os.utime(file.fileno())  # the least recently used go first
    except OSError:
        return None
    code = entry[_DIGEST_BYTES:]
    return code if entry[:_DIGEST_BYTES] == _seal(key, code) else None


def store(key: bytes, code: bytes) -> None:
    if outgoing is not None:
        outgoing[key] = code
    path = _path(key)
    shard, draft = os.path.dirname(path), f"{path}.{os.urandom(8).hex()}"
    try:
        for folder in (os.path.dirname(shard), shard):
            os.makedirs(folder, 0o700, exist_ok=True)
        with open(draft, "xb", opener=_open_privately) as file:
            file.write(_seal(key, code) + code)
        os.replace(draft, path)
    except OSError:
        _remove(draft)
    room = LIMIT // _SHARDS
    for name, status in sorted(_files_in(shard), key=lambda file: -file[1].st_mtime_ns):
        if status.st_size <= room:
            room -= status.st_size
        else:
            _remove(name)


def _remove(path: str) -> bool:
    with contextlib.suppress(OSError):
        os.unlink(path)
        return True
    return False


def _files_in(shard: str) -> list[tuple[str, os.stat_result]]:
    """Only the cache's own: the folder may be one that the user keeps other things in."""
    import re  # which reading an entry should not wait for

    files = []
    with contextlib.suppress(OSError):
        for name in os.listdir(shard):
            with contextlib.suppress(FileNotFoundError):  # another process has just removed it
                if re.fullmatch(_OWN_NAME, name):
                    files.append((path := os.path.join(shard, name), os.lstat(path)))
    return files


def _files() -> list[tuple[str, os.stat_result]]:
    root = directory()
    return [file for n in range(_SHARDS) for file in _files_in(os.path.join(root, f"{n:02x}"))]


def usage() -> tuple[int, int]:
    """The number of entries, and their size in bytes."""
    files = _files()
    return len(files), sum(status.st_size for _, status in files)


def clear() -> int:
    """Gives the number of entries removed."""
    return sum(_remove(path) for path, _ in _files())
