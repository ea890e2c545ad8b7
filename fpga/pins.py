"""The pins that the design needs, from amaranth-boards."""

from dataclasses import dataclass
from importlib import import_module
from typing import Any

from amaranth.build import ResourceError

from ..core.errors import BadInput
from ..targets.boards import Board


@dataclass(frozen=True)
class Pin:
    port: str
    is_input: bool
    site: str
    inverted: bool
    attributes: dict[str, Any]


@dataclass(frozen=True)
class Pinout:
    oscillator_mhz: float
    pins: list[Pin]


def pinout(board: Board, with_flash: bool) -> Pinout:
    module, _, name = board.platform.rpartition(".")
    platform = getattr(import_module(f"amaranth_boards.{module}"), name)()
    try:
        uart = platform.request("uart", dir="-")
        ports = {"oscillator": platform.request(platform.default_clk, dir="-"), "uart_rx": uart.rx, "uart_tx": uart.tx}
        # The iCEBreaker's first LED is red and its second green.
        ports |= {"led_fail": platform.request("led", 0, dir="-"), "led_pass": platform.request("led", 1, dir="-")}
        if with_flash:
            flash = platform.request("spi_flash_1x", dir="-")
            ports |= {f"flash_{line}": getattr(flash, line) for line in ("cs", "clk", "copi", "cipo", "wp", "hold")}
    except ResourceError as error:
        raise BadInput(f"{board.name} lacks a pin that the design needs: {error}") from error
    pins = []
    for port_name, port in ports.items():
        (pin,), is_input = port.io.metadata, port_name in ("oscillator", "uart_rx", "flash_cipo")
        pins.append(Pin(port_name, is_input, pin.name, port.invert[0], dict(pin.attrs)))
    pins += [Pin(f"high_{site}", False, site, False, {"IO_TYPE": "LVCMOS33"}) for site in board.held_high]
    return Pinout(platform.default_clk_frequency / 1e6, pins)
