"""The loggers of PIJIT_LOG's topics."""

from __future__ import annotations

import functools
import sys
from typing import TYPE_CHECKING

from .options import Environment

if TYPE_CHECKING:
    import logging

EXTRA_TOPICS: set[str] = set()  # for this process alone, and not for those that it starts


@functools.cache
def _logger() -> logging.Logger:
    import logging

    logger, handler = logging.getLogger("pijit"), logging.StreamHandler()
    handler.setFormatter(logging.Formatter("%(name)s: %(message)s"))
    # The program may have the root logger write there too.
    handler.addFilter(
        lambda _: sys.stderr not in (vars(h).get("stream") for h in logging.root.handlers)
    )
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    return logger


def is_logged(topic: str) -> bool:
    return topic in EXTRA_TOPICS or topic in Environment.read().topics


def log(topic: str, message: str, *arguments: object) -> None:
    if is_logged(topic):
        _logger().getChild(topic).info(message, *arguments)


def report_difference(message: str) -> None:
    _logger().getChild("verify").error("%s", message)
