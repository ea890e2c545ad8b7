"""The pins that the design needs, from amaranth-boards."""

import re
from dataclasses import dataclass
from importlib import import_module
from typing import Any

from amaranth.build import ResourceError
from amaranth.lib.wiring import In

from ..core.errors import BadInput
from ..targets.boards import Board
from .links import Link
from .microphone import MICROPHONE_PINS, Microphone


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


def pinout(board: Board, link: Link, with_flash: bool, microphone: Microphone | None = None) -> Pinout:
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
    if microphone:
        pins += _microphone_pins(platform, microphone.pins, pins, board)
    return Pinout(platform.default_clk_frequency / 1e6, pins)


def _microphone_pins(platform: Any, names: tuple[str, ...], taken: list[Pin], board: Board) -> list[Pin]:
    """By default they are the first pins of the board's first connector. They get the link's I/O standard."""
    sites = {name: site for connector in platform.connectors.values() for name, site in connector}
    usual = tuple(sites)[: len(MICROPHONE_PINS)]
    example = f"as in --pins {','.join(usual) or '4,2,47'}"
    names = names or usual
    if len(names) != len(MICROPHONE_PINS):
        raise BadInput(f"name the three pins for the microphone's SCK, WS and SD, {example}")
    attributes = {key: value for key, value in taken[1].attributes.items() if key != "PULLUP"}
    pins: list[Pin] = []
    for name, (port, member) in zip(names, MICROPHONE_PINS.items(), strict=True):
        site = sites.get(name, name.upper())
        if not re.fullmatch(r"[A-Z]{0,2}[0-9]{1,3}", site):
            raise BadInput(f"{board.name} has no pin {name!r}; name a connector's or the package's, {example}")
        if other := next((pin for pin in (*taken, *pins) if pin.site == site), None):
            raise BadInput(f"the pin {name} is {other.port} already; choose another for {port}")
        pins.append(Pin(port, member.flow == In, site, inverted=False, attributes=attributes))
    return pins
