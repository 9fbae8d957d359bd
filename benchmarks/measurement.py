"""What is known of one kernel under one runner."""

from dataclasses import dataclass
from typing import Literal

Status = Literal["ok", "wrong", "failed", "timeout", "unsupported"]


@dataclass(frozen=True)
class Measurement:
    """Only a status of "ok" comes with figures; the others come with a detail."""

    status: Status
    detail: str = ""
    first_call_seconds: float | None = None
    steady_seconds: float | None = None
    fastest_seconds: float | None = None
    median_seconds: float | None = None
    samples: int | None = None
    peak_bytes: int | None = None
    extra_bytes: int | None = None
    graph_breaks: int | None = None
    native_calls: int | None = None
