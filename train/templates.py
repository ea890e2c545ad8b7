"""The four CNNs that Wang's thesis starts from, the MLP of Hou's paper, and one for values from a table."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from ..core.errors import BadInput
from ..core.graph import INPUT, Graph
from ..core.layers import Conv, Dense, Kernel, Layer, Lookup, MaxPool, Shape
from ..core.tasks import Task
from .binning import binning_layers


@dataclass(frozen=True)
class Template:
    kernel: Kernel
    channels: tuple[int, ...]
    pool_after: tuple[int, ...]
    """Convolution layers are numbered from 1."""
    units: tuple[int, ...]
    activation: str | None = None
    """The dense layers' activation, if it is not ReLU."""
    bins_per_column: int = 0

    def original(self, shape: Shape, score_count: int) -> Graph:
        return self.variant(shape, score_count, [(self.kernel,) * count for count in self.channels], self.units)

    def variant(
        self, shape: Shape, score_count: int, kernels: Sequence[Sequence[Kernel]], units: Sequence[int]
    ) -> Graph:
        layers: list[Layer] = []
        height, width = shape.height, shape.width
        for number, layer_kernels in enumerate(kernels, 1):
            layers.append(Conv(f"conv{number}", (), tuple(_useful(kernel, shape) for kernel in layer_kernels)))
            # A small image runs out of rows or columns before a deep template runs out of pools.
            size = min(height, 2), min(width, 2)
            if number in self.pool_after and size != (1, 1):
                layers.append(MaxPool(f"pool{number}", (), size))
                height, width = height // size[0], width // size[1]
        layers = layers or binning_layers(shape, self.bins_per_column)
        return chained(shape, layers, units, score_count, self.activation)


def _useful(kernel: Kernel, shape: Shape) -> Kernel:
    """A signal is a single row or column, across which a kernel would see only padding."""
    return kernel[0] if shape.height > 1 else 1, kernel[1] if shape.width > 1 else 1


def chained(
    shape: Shape, first: Sequence[Layer], units: Sequence[int], score_count: int, activation: str | None = None
) -> Graph:
    """`first`, the hidden dense layers and the scores, each reading the one before ahead of its own `inputs`."""
    layers = list(first)
    for number, count in enumerate(units, 1):
        layers.append(Dense(f"dense{number}", (), count, relu=not activation))
        if activation:
            layers.append(Lookup(f"{activation}{number}", (), activation))
    layers.append(Dense("scores", (), score_count, relu=False))
    sources = [INPUT, *(layer.name for layer in layers)]
    pairs = zip(layers, sources, strict=False)
    return Graph(shape, tuple(replace(layer, inputs=(source, *layer.inputs)) for layer, source in pairs))


TEMPLATES = {
    "lenet": Template((5, 5), (32, 64), (1, 2), (512,)),
    "five-layer": Template((3, 3), (64, 64, 64), (1, 2, 3), (512,)),
    "six-layer": Template((3, 3), (64, 64, 64, 64), (1, 2, 4), (512,)),
    "vgg11": Template((3, 3), (64, 128, 256, 256, 512, 512, 512, 512), (1, 2, 4, 6, 8), (4096, 4096)),
    "leaf-mlp": Template((1, 1), (), (), (100,), "sigmoid"),
    "table-mlp": Template((1, 1), (), (), (96, 48), bins_per_column=12),
}


def default_net(shape: Shape, task: Task) -> str:
    if shape.pixels > 1:
        return "lenet"
    return "table-mlp" if task.fits_values else "leaf-mlp"


def template_named(name: str) -> Template:
    if name.lower() not in TEMPLATES:
        raise BadInput(f"no template {name!r}; choose one of {', '.join(TEMPLATES)}")
    return TEMPLATES[name.lower()]
