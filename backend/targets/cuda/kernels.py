"""Writes a nest as the source of a CUDA kernel."""

from __future__ import annotations

from typing import NamedTuple

from ...ir.types import FLOAT64
from ...nest.ir import Nest
from .arguments import Argument, Role
from .device import Device, Parameter
from .notes import Page
from .teams import TeamWriter
from .tiles import TileWriter


class Text(NamedTuple):
    source: str
    parameters: dict[Argument, Parameter]
    page: Page
    batch: int
    has_last_stage: bool


def write(nest: Nest, can_fail: bool, device: Device) -> Text:
    writer = (TeamWriter if any(nest.reduced) else TileWriter)(nest, can_fail, device)
    writer.write()
    arguments = writer.arguments
    if writer.page.size:
        arguments.take(Argument(Role.PAGE), FLOAT64, is_pointer=True)
    text = writer.source.text(f"def kernel({', '.join(arguments.names.values())}):")
    return Text(text, arguments.parameters, writer.page, writer.batch, writer.has_last_stage)
