"""A graph with its numbers: floats as trained, and the integers that every back end computes with."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .errors import BadInput
from .graph import INPUT, Graph, MaxPool, Weighted
from .mac import EXACT, Mac

Images = NDArray[np.uint8]
"""Images, rows, columns, channels."""
Integers = NDArray[np.int64]

MULTIPLIER_BITS = 15
MAX_SHIFT = 46
SCORE_BITS = 32


class Interval(NamedTuple):
    """Both ends are included."""

    low: int
    high: int

    @classmethod
    def of_width(cls, bits: int, signed: bool) -> "Interval":
        return cls(-(1 << bits - 1), (1 << bits - 1) - 1) if signed else cls(0, (1 << bits) - 1)

    @property
    def signed(self) -> bool:
        return self.low < 0

    @property
    def bits(self) -> int:
        if self.signed:
            return max(~self.low, self.high).bit_length() + 1
        return max(self.high.bit_length(), 1)

    def holds(self, values: NDArray[Any]) -> bool:
        return self.low <= int(values.min()) and int(values.max()) <= self.high


def require_images(graph: Graph, images: Images) -> None:
    if images.dtype != np.uint8 or images.shape[1:] != graph.input_shape or not len(images):
        raise BadInput(
            f"the model takes uint8 images of {graph.input_shape} (rows, columns, channels), "
            f"not an array of {images.dtype} with shape {images.shape}"
        )


def _freeze_arrays(owner: object, **dtypes: type[np.generic]) -> None:
    for name, dtype in dtypes.items():
        given = np.asarray(getattr(owner, name))
        array = np.array(given, dtype, order="C")
        if array.dtype.kind == "i" and not np.array_equal(array, given):
            raise BadInput(f"{name} must be whole numbers that fit {array.dtype}")
        array.flags.writeable = False
        object.__setattr__(owner, name, array)


@dataclass(frozen=True, eq=False)
class FloatParameters:
    weights: NDArray[np.float32]
    bias: NDArray[np.float32]

    def __post_init__(self) -> None:
        _freeze_arrays(self, weights=np.float32, bias=np.float32)


@dataclass(frozen=True, eq=False)
class Parameters:
    """A layer's integers. `bias`, `multiplier` and `shift` have one entry for each output channel."""

    weights: NDArray[np.int8]
    bias: Integers
    multiplier: Integers
    shift: Integers
    weight_bits: int
    output_bits: int
    mac: Mac = EXACT

    def __post_init__(self) -> None:
        _freeze_arrays(self, weights=np.int8, bias=np.int64, multiplier=np.int64, shift=np.int64)

    def requantise(self, sums: Integers, output: Interval) -> Integers:
        scaled = sums * self.multiplier
        scaled += 1 << (self.shift - 1)
        scaled >>= self.shift
        return np.clip(scaled, output.low, output.high, out=scaled)


def _check_layout(graph: Graph, parameters: Mapping[str, FloatParameters | Parameters]) -> None:
    if set(parameters) != {layer.name for layer in graph.weighted()}:
        raise BadInput("each convolution and dense layer, and no other, needs parameters")
    for layer in graph.weighted():
        weights, shape = parameters[layer.name].weights, graph.weight_shape(layer)
        if weights.shape != shape or parameters[layer.name].bias.shape != shape[:1]:
            raise BadInput(f"{layer.name}: needs weights of shape {shape} and {shape[0]} biases")
        if weights[~graph.taps(layer)].any():
            raise BadInput(f"{layer.name}: has a weight outside its kernel")


@dataclass(frozen=True, eq=False)
class FloatNetwork:
    """Batch norm is already folded in, and the input is the raw pixel value."""

    graph: Graph
    parameters: Mapping[str, FloatParameters]

    def __post_init__(self) -> None:
        _check_layout(self.graph, self.parameters)
        object.__setattr__(self, "parameters", MappingProxyType(dict(self.parameters)))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.graph, dict(self.parameters))


@dataclass(frozen=True, eq=False)
class Network:
    """The integer network. Building one proves that no sum can overflow 32 bits."""

    graph: Graph
    parameters: Mapping[str, Parameters]
    ranges: Mapping[str, Interval] = field(init=False, repr=False)
    """What the input and each layer's output are clipped to."""

    def __post_init__(self) -> None:
        _check_layout(self.graph, self.parameters)
        ranges = {INPUT: Interval.of_width(8, signed=False)}
        object.__setattr__(self, "parameters", MappingProxyType(dict(self.parameters)))
        object.__setattr__(self, "ranges", MappingProxyType(ranges))
        for layer in self.graph.layers:
            if isinstance(layer, MaxPool):
                ranges[layer.name] = ranges[layer.inputs[0]]
            else:
                self._check_numbers(layer)
                ranges[layer.name] = Interval.of_width(self.parameters[layer.name].output_bits, not layer.relu)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.graph, dict(self.parameters))

    def with_macs(self, macs: Mapping[str, Mac]) -> "Network":
        changed = {name: replace(self.parameters[name], mac=mac) for name, mac in macs.items()}
        return Network(self.graph, {**self.parameters, **changed})

    def sum_bounds(self, layer: Weighted) -> tuple[Integers, Integers]:
        """Each channel's lowest and highest accumulator, bias included, over all inputs.

        An approximate product lies between zero and the exact one, so the bounds hold for it too.
        """
        numbers, source = self.parameters[layer.name], self.ranges[layer.inputs[0]]
        positive = numbers.weights.clip(min=0).sum(axis=(1, 2, 3), dtype=np.int64)
        negative = numbers.weights.clip(max=0).sum(axis=(1, 2, 3), dtype=np.int64)
        return (
            numbers.bias + positive * source.low + negative * source.high,
            numbers.bias + positive * source.high + negative * source.low,
        )

    def sum_range(self, layer: Weighted) -> Interval:
        low, high = self.sum_bounds(layer)
        return Interval(int(low.min()), int(high.max()))

    def _check_numbers(self, layer: Weighted) -> None:
        numbers, int32 = self.parameters[layer.name], Interval.of_width(32, signed=True)
        most_output_bits = SCORE_BITS - layer.relu if layer.name == self.graph.output else 8

        def require(condition: bool, rule: str) -> None:
            if not condition:
                raise BadInput(f"{layer.name}: {rule}")

        require(2 <= numbers.weight_bits <= 8, "weights must have 2 to 8 bits")
        require(2 <= numbers.output_bits <= most_output_bits, f"outputs must have 2 to {most_output_bits} bits")
        require(
            Interval.of_width(numbers.weight_bits, signed=True).holds(numbers.weights),
            f"a weight does not fit {numbers.weight_bits} bits",
        )
        require(
            numbers.multiplier.shape == numbers.shift.shape == numbers.bias.shape,
            "each channel needs one multiplier and one shift",
        )
        require(
            Interval.of_width(MULTIPLIER_BITS, signed=False).holds(numbers.multiplier),
            f"multipliers must be unsigned {MULTIPLIER_BITS}-bit numbers",
        )
        require(Interval(1, MAX_SHIFT).holds(numbers.shift), f"shifts must be 1 to {MAX_SHIFT}")
        require(
            int32.holds(numbers.bias) and int32.holds(np.array(self.sum_bounds(layer))),
            "a sum could overflow 32 bits; use fewer inputs or narrower weights",
        )
