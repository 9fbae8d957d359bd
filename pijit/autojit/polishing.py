"""Replaces rough machine code by optimised code, once it has run for long enough to tell."""

from __future__ import annotations

import functools
from typing import Any

from ..backend import cache
from ..backend.targets.llvm.loading import engine
from .helper import Helper, Job, Send
from .hot_sites import HotSite

_LEAST_RUN = 10_000_000  # nanoseconds


class Polisher:
    """The sampler drives it."""

    def __init__(self, helper: Helper) -> None:
        self._helper = helper
        self._rough: list[tuple[HotSite, Any]] = []  # each with its program
        self._job: Job | None = None  # for the first of them

    def watch(self, site: HotSite, program: Any) -> None:
        if getattr(program, "code", None) and program.code.unpolished:
            self._rough.append((site, program))

    def advance(self) -> None:
        if self._job and self._job.news:
            self._finish(self._job.news[0])
        elif self._rough and not self._job and self._helper.is_free:
            self._rough.sort(key=lambda pair: -pair[0].program_time)
            site, program = self._rough[0]
            if not program.code.unpolished:  # another program has the same code
                self._finish(("done", {}))
            elif site.program_time >= _LEAST_RUN:
                self._job = self._helper.start(functools.partial(_polish, program.code), True)

    def _finish(self, message: tuple[Any, ...]) -> None:
        self._job = None
        if message[0] == "died":
            return
        site, program = self._rough.pop(0)
        if message[0] == "done":
            cache.incoming.update(message[1])
            if program.code.unpolished:
                engine.reload(program.code)
            program.address, site.has_newer_code = program.code.address, True


def _polish(loaded: engine.Loaded, send: Send) -> None:
    engine.polish(loaded)
    send(("done", cache.outgoing))
