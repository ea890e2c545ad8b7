"""The pins that the design needs, from amaranth-boards."""

from dataclasses import dataclass
from importlib import import_module
from typing import Any

from amaranth.build import ResourceError
from amaranth.lib.wiring import In

from ..core.errors import BadInput
from ..targets.boards import Board
from .links import Link


@dataclass(frozen=True)
class Pin:
    port: str
    """The name in `top.v`."""
    is_input: bool
    site: str
    """The name on the chip's package."""
    inverted: bool
    attributes: dict[str, Any]


@dataclass(frozen=True)
class Pinout:
    oscillator_mhz: float
    pins: list[Pin]


def pinout(board: Board, link: Link, with_flash: bool) -> Pinout:
    module, _, name = board.platform.rpartition(".")
    platform = getattr(import_module(f"amaranth_boards.{module}"), name)()
    try:
        ports = {"oscillator": platform.request(platform.default_clk, dir="-"), **link.request_pins(platform)}
        # The iCEBreaker's first LED is red and its second green.
        ports |= {"led_fail": platform.request("led", 0, dir="-"), "led_pass": platform.request("led", 1, dir="-")}
        if with_flash:
            flash = platform.request("spi_flash_1x", dir="-")
            ports |= {f"flash_{line}": getattr(flash, line) for line in ("cs", "clk", "copi", "cipo", "wp", "hold")}
    except ResourceError as error:
        raise BadInput(f"{board.name} lacks a pin that the design needs: {error}") from error
    inputs = {"oscillator", "flash_cipo", *(name for name, member in link.pins.items() if member.flow == In)}
    pins = []
    for port_name, port in ports.items():
        (pin,) = port.io.metadata
        pins.append(Pin(port_name, port_name in inputs, pin.name, port.invert[0], dict(pin.attrs)))
    for site in board.held_high:
        pins.append(Pin(f"high_{site}", is_input=False, site=site, inverted=False, attributes={"IO_TYPE": "LVCMOS33"}))
    return Pinout(platform.default_clk_frequency / 1e6, pins)
