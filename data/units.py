"""Recognises a file in other units than a model's, which would otherwise be clipped into one answer."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..core.encoding import Encoding, Numbers, Pixels, UsualValues
from ..core.errors import BadInput
from ..core.network import Integers
from .scaling import Values, power_of_two_below, quantiles, rounded_outwards

_VALUES_OF_A_CLASS = 1 << 18
_JUDGED_VALUES = 1 << 22
_TAIL = 0.02
_MARGIN = 0.5  # of the usual range, on each side of it
_FEWEST_SAMPLES = 3  # fewer may be odd samples, unless one factor explains all of their values
_SEVERAL_SAMPLES = 8
_MANY_SAMPLES = 30
_FAR_SMALLER = 4
_NEARLY_ALL = 0.9
_COMMON_FACTORS = np.array([10, 16, 100, 255, 1e3, 1e4, 1e6])


def usual_values(values: NDArray[Any], strata: Integers) -> UsualValues:
    """Every class counts by itself, so that a file with only one of them, however rare, is usual."""
    ends = []
    sizes = []
    for stratum in np.unique(strata):
        members = np.flatnonzero(strata == stratum)[: max(_MANY_SAMPLES, _VALUES_OF_A_CLASS // values[0].size)]
        part = values[members].astype(np.float64)
        ends.append(quantiles(part.reshape(-1, part.shape[3]), [_TAIL, 1 - _TAIL]))
        sizes.append(quantiles(_sizes(part), [0.05, 0.5]))
    low = np.min(ends, axis=(0, 1))
    high = np.max(ends, axis=(0, 1))
    varies = high > low
    low, high = rounded_outwards(low - _MARGIN * (high - low), high + _MARGIN * (high - low))
    least, median = np.min(sizes, axis=0)
    # A channel that hardly ever varies says nothing about units. Its bounds are all 0, which means none.
    bounds = low, high, _rounded_down(least / 3), _rounded_down(median / 2)
    return UsualValues(*(tuple(np.where(varies, bound, 0).tolist()) for bound in bounds))


def require_units(what: str, values: NDArray[Any], encoding: Encoding) -> None:
    """`values` are laid out as samples, rows, columns, channels; pixels count from 0 to 255."""
    usual = encoding.usual or _from_range(encoding)
    if usual is None or not len(values):
        return
    if len(usual.low) != values.shape[3]:
        raise BadInput("the model's usual values do not fit its input; copy it or make it again")
    values = values[:: max(1, values.size // _JUDGED_VALUES)].astype(np.float64)
    is_off = _off_channels(values, usual)
    if not is_off.any() or (len(values) < _FEWEST_SAMPLES and not _is_off_by_a_factor(values, usual)):
        return
    channel = int(is_off.argmax())
    # A channel of a signal that came as one row has many columns.
    columns = encoding.columns if encoding.columns and len(encoding.columns.input_columns) == len(is_off) else None
    place = f"{columns.title(columns.input_columns[channel])} of " if columns else ""
    if not columns and len(is_off) > 1:
        place = f"{'feature' if values[0].size == len(is_off) else 'channel'} {channel + 1} of "
    found = values[..., channel]
    known = (
        "pixels of up to 255"
        if isinstance(encoding, Pixels)
        else "values of about {:.3g} to {:.3g}".format(*_inner_range(usual, channel))
    )
    raise BadInput(
        f"{place}{what} seems to be in other units: it runs from {np.nanmin(found):.3g} to {np.nanmax(found):.3g}, and "
        f"the training data has {known}. Convert it, or add --any-units if the units are right"
    )


def _sizes(values: Values) -> Values:
    """The largest magnitude in each sample's channels. It is NaN for 0, which is the same in all units."""
    sizes = abs(values).max(axis=(1, 2))
    return np.where(sizes > 0, sizes, np.nan)


def _rounded_down(values: Values) -> Values:
    grid = power_of_two_below(values) / 4
    return np.floor(values / np.where(grid > 0, grid, 1)) * grid


def _off_channels(values: Values, usual: UsualValues) -> NDArray[np.bool_]:
    flat = values.reshape(-1, values.shape[3])
    filled = (~np.isnan(flat)).sum(axis=0)
    outside = ((flat < usual.low) | (flat > usual.high)).sum(axis=0)
    is_table = len(flat) == len(values)
    most = 0.5 if len(values) >= _MANY_SAMPLES or not is_table else 0.7
    fewest = min(len(values), _FEWEST_SAMPLES)
    is_clipped = (outside > most * filled) & (outside >= fewest)

    sizes = _sizes(values)
    sized = (~np.isnan(sizes)).sum(axis=0)
    is_tiny = (sized >= fewest) & ((sizes < usual.tiny).sum(axis=0) >= _NEARLY_ALL * sized)
    is_small = (sized >= _MANY_SAMPLES) & ((sizes < usual.small).sum(axis=0) == sized)
    is_small |= (sized >= _SEVERAL_SAMPLES) & ((_FAR_SMALLER * sizes < usual.small).sum(axis=0) == sized)
    if is_table:  # a table may have been filtered to one small value of a column
        is_small &= np.ptp(quantiles(sizes, [0.25, 0.75]), axis=0) > 0
    return (is_clipped | is_tiny | is_small) & np.greater(usual.high, usual.low)


def _is_off_by_a_factor(values: Values, usual: UsualValues) -> bool:
    judged = np.greater(usual.high, usual.low).sum()
    if values[0].size < _FEWEST_SAMPLES or 2 * _off_channels(values, usual).sum() <= judged:
        return False
    factors = np.concatenate([_COMMON_FACTORS, 1 / _COMMON_FACTORS])
    return any(not _off_channels(values * factor, usual).any() for factor in factors)


def _inner_range(usual: UsualValues, channel: int) -> tuple[float, float]:
    margin = (usual.high[channel] - usual.low[channel]) * _MARGIN / (1 + 2 * _MARGIN)
    return usual.low[channel] + margin, usual.high[channel] - margin


def _from_range(encoding: Encoding) -> UsualValues | None:
    """A model of format 1 or 2 knows only the range of its codes."""
    if not isinstance(encoding, Numbers):
        return None
    low = np.array(encoding.low)
    span = np.array(encoding.step) * (1 << encoding.bits)
    tiny = low.clip(0) / 3
    bounds = low - _MARGIN * span, low + (1 + _MARGIN) * span, tiny, tiny
    return UsualValues(*(tuple(bound.tolist()) for bound in bounds))
