"""hls4ml's nodes that only move values: copies, padding and offsets, with the depths of their FIFOs."""

from typing import Any

import numpy as np

from ..core.layers import NO_PADDING, Kernel, Padding, Shape, Window
from ..core.network import Integers, Interval

_MOST_READERS = 7  # of one stream, in hls4ml


class NodeList:
    """Every precision is stated: hls4ml's own guesses change the numbers."""

    def __init__(self) -> None:
        self.layers: list[dict[str, Any]] = []
        self.settings: dict[str, dict[str, Any]] = {}
        self.depths: dict[str, int] = {}
        """Of each stream's FIFO."""

    def _add(self, kind: str, name: str, inputs: list[str], precision: dict[str, str], **attributes: Any) -> str:
        self.layers.append(
            {"class_name": kind, "name": name, "inputs": inputs, "data_format": "channels_last"} | attributes
        )
        self.settings[name] = {"Precision": precision}
        self.depths[name] = 2
        return name

    def _padded(
        self, name: str, source: str, shape: Shape, values: Interval, window: Window, pad: Integers | None
    ) -> str:
        """hls4ml pads only with zeros, so another value is taken off before and put back after."""
        if not any(window.padding):
            return source
        padded, kind = window.padded(shape), values if pad is None else Interval(-256, 255)
        if pad is not None:
            source = self._affine(f"{name}_less_pad", source, shape, kind, np.ones_like(pad), -pad)
        geometry = geometry_of(shape, padded, window.padding)
        source = self._add(
            "ZeroPadding2D", f"{name}_pad", [source], {"result": integer_type(kind)}, n_chan=shape.channels, **geometry
        )
        return source if pad is None else self._affine(f"{name}_padded", source, padded, values, np.ones_like(pad), pad)

    def _affine(self, name: str, source: str, shape: Shape, result: Interval, scale: Integers, offset: Integers) -> str:
        """The half, which the result drops again, keeps hls4ml from taking this for nothing and removing it."""
        bits = Interval(min(int(offset.min()), -1), int(offset.max())).bits
        precision = {"scale": "ap_fixed<8,8>", "bias": f"ap_fixed<{bits + 1},{bits}>", "result": integer_type(result)}
        numbers = {"scale_data": scale.astype(np.float64), "bias_data": offset + 0.5}
        return self._add("ApplyAlpha", name, [source], precision, n_in=shape.size, n_filt=shape.channels, **numbers)

    def _deepen(self, stream: str, depth: int) -> None:
        self.depths[stream] = max(depth, self.depths.get(stream, 2))

    def _copies(self, source: str, count: int, shape: Shape, values: Interval, depth: int) -> list[str]:
        if count == 1:
            return [source]
        shares, name = [len(part) for part in np.array_split(range(count), min(count, _MOST_READERS))], f"{source}_copy"
        outputs = [f"{name}{index}" for index in range(len(shares))]
        self._add("Clone", name, [source], {"result": integer_type(values)}, size=shape.size, outputs=outputs)
        self.depths |= dict.fromkeys(outputs, depth)
        nested = (self._copies(output, n, shape, values, depth) for output, n in zip(outputs, shares, strict=True))
        return [copy for copies in nested for copy in copies]


def integer_type(values: Interval) -> str:
    return f"ap_{'' if values.signed else 'u'}fixed<{values.bits},{values.bits}>"


def geometry_of(source: Shape, result: Shape, padding: Padding = NO_PADDING, **more: Kernel) -> dict[str, int]:
    sizes = {"in": source[:2], "out": result[:2], **more}
    named = {
        f"{role}_{axis}": size[index] for role, size in sizes.items() for index, axis in enumerate(("height", "width"))
    }
    return named | dict(zip(("pad_top", "pad_left", "pad_bottom", "pad_right"), padding, strict=True))
