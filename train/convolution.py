"""torch's convolution, kept away from the shapes that oneDNN, its library on the CPU, gets wrong.

oneDNN 3.12 has three such faults. With AVX-512, strided convolutions with one column of output can give wrong sums.
Its source points to a path that only AVX-512 takes, for inputs of one channel. With AVX2 too, the gradient
of a strided 1x1 kernel on few channels writes past its buffer. So oneDNN gets no output of one column, and no stride
that is longer than the kernel, is on a single channel, or leaves only a few columns. The third is in
the sums of dilated kernels of one row in groups, so of dilated layers with groups it gets only the depthwise ones.

Each call chooses for itself, because torch's switch for oneDNN holds for all threads at once.
"""

import torch
from torch import Tensor
from torch.nn import functional

Pair = tuple[int, int]
"""A number for the rows, and one for the columns."""

_FEWEST_COLUMNS = 2
_FEWEST_STRIDED_COLUMNS = 4


def convolve(source: Tensor, kernels: Tensor, stride: Pair, padding: Pair, groups: int, dilation: Pair) -> Tensor:
    size = _spans(kernels, dilation)
    rows, columns = ((source.shape[2 + axis] + 2 * padding[axis] - size[axis]) // stride[axis] + 1 for axis in (0, 1))
    is_depthwise = 1 < groups == len(kernels) == source.shape[1]
    if source.is_cpu and groups > 1 and dilation != (1, 1) and not is_depthwise:
        return _by_windows(source, kernels, stride, padding, groups, dilation)
    is_strided = stride != (1, 1)
    skips_pixels = stride[0] > kernels.shape[2] or stride[1] > kernels.shape[3]
    # A group of one input channel may take the same faulty path as a map of one. A depthwise layer has its own.
    reads_one_channel = kernels.shape[1] == 1 and not is_depthwise
    has_safe_stride = not skips_pixels and not (is_strided and reads_one_channel)
    fewest_columns = _FEWEST_STRIDED_COLUMNS if is_strided else _FEWEST_COLUMNS
    if not source.is_cpu or (columns >= fewest_columns and has_safe_stride):
        return functional.conv2d(source, kernels, None, stride, padding, dilation, groups)
    if groups > 1 and rows >= fewest_columns and has_safe_stride:
        # A tall map on its side is a wide one. oneDNN is several times faster at that than `_by_windows`.
        on_side = _transposed(source), _transposed(kernels)
        return _transposed(convolve(*on_side, _swapped(stride), _swapped(padding), groups, _swapped(dilation)))
    return _by_windows(source, kernels, stride, padding, groups, dilation)


def _spans(kernels: Tensor, dilation: Pair) -> Pair:
    return (kernels.shape[2] - 1) * dilation[0] + 1, (kernels.shape[3] - 1) * dilation[1] + 1


def _transposed(maps: Tensor) -> Tensor:
    return _channels_last(maps.transpose(2, 3))


def _channels_last(maps: Tensor) -> Tensor:
    """`contiguous` would leave any stride on a side of length 1, and batch norm's gradient is wrong for some."""
    return maps.clone(memory_format=torch.channels_last)


def _swapped(pair: Pair) -> Pair:
    return pair[1], pair[0]


def _by_windows(source: Tensor, kernels: Tensor, stride: Pair, padding: Pair, groups: int, dilation: Pair) -> Tensor:
    """Multiplies each window by the kernels, which on maps of one column is faster than oneDNN.

    torch's own `thnn_conv2d` is no way out: it gives wrong gradients for some layouts of maps of one row.
    """
    down, across = padding
    padded = functional.pad(source, (across, across, down, down)) if down or across else source
    height, width = _spans(kernels, dilation)
    windows = padded.unfold(2, height, stride[0]).unfold(3, width, stride[1])[..., :: dilation[0], :: dilation[1]]
    windows = windows.permute(0, 2, 3, 4, 5, 1)
    weights = kernels.permute(0, 2, 3, 1)
    if groups == 1:
        sums = functional.linear(windows.flatten(3), weights.flatten(1))
    elif groups == len(kernels) == source.shape[1]:
        sums = (windows * weights[..., 0].permute(1, 2, 0)).sum((3, 4))
    else:
        by_group = windows.unflatten(5, (groups, -1)), weights.unflatten(0, (groups, -1))
        sums = torch.einsum("nyxijgc,goijc->nyxgo", *by_group).flatten(3)
    return _channels_last(sums.permute(0, 3, 1, 2))
