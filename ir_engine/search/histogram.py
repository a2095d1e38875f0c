"""Histograms of a number or date field over a set of documents."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from ir_engine.search.facets import count_keys
from ir_engine.search.field_values import TIMESTAMP_RANGE, FieldValues
from ir_engine.util.arrays import I64, U64

_MAX_BIN_COUNT = 24
_MAX_DAY_COUNT = 31
_MAX_MAGNITUDE = 1e300  # The difference of two numbers must be finite.

type _Binning = tuple[I64, list[tuple[str, str]]]  # The bin of each value, and the bounds of each bin.


@dataclass(frozen=True)
class Bin:
    """One of the equally wide intervals of a histogram.

    Attributes:
        low: The inclusive lower bound, as a range filter takes it. It is "" in an empty bin of numbers.
        high: The inclusive upper bound, likewise.
        count: The number of documents with a value in the interval.
        selected_count: The number of those that also pass the field's own filter.
    """

    low: str
    high: str
    count: int
    selected_count: int


def _choose_bin_width(span: float) -> float:
    """Return the smallest of 1, 2 and 5 times a power of ten that covers `span` with _MAX_BIN_COUNT bins."""
    min_width = max(span / (_MAX_BIN_COUNT - 1), 1 / _MAX_MAGNITUDE)
    power = float(10 ** np.floor(np.log10(min_width)))
    return next((factor * power for factor in (1, 2, 5) if factor * power >= min_width), 10 * power)


def _bin_numbers(values: FieldValues, ordinals: I64) -> _Binning:
    """The bounds of a bin are its extreme values, which a filter compares without rounding."""
    numbers = np.clip(values.sorted_values[ordinals], -_MAX_MAGNITUDE, _MAX_MAGNITUDE).astype(np.float64)
    span = numbers[-1] - numbers[0]
    width = max(_choose_bin_width(span), float((numbers % 1 == 0).all())) if span else 1.0
    # The tolerance keeps 0.3 out of the bin before it, although 0.3 / 0.1 < 3.
    positions = np.floor(numbers / width + 1e-9)
    bins = (positions - positions[0]).astype(np.int64)
    edges = bins.searchsorted(np.arange(bins[-1] + 2))
    return bins, [
        (str(values.get_display_value(ordinals[start])), str(values.get_display_value(ordinals[stop - 1])))
        if start < stop
        else ("", "")
        for start, stop in pairwise(edges)
    ]


def _bin_dates(values: FieldValues, ordinals: I64) -> _Binning:
    """A bin is a day, a month, or a number of years."""
    instants = np.floor(np.clip(values.sorted_values[ordinals], *TIMESTAMP_RANGE)).astype("datetime64[s]")
    for unit, max_span in (("D", _MAX_DAY_COUNT), ("M", _MAX_BIN_COUNT), ("Y", _MAX_BIN_COUNT)):
        date_type = f"datetime64[{unit}]"
        first, last = instants[[0, -1]].astype(date_type).astype(np.int64).tolist()
        if last - first < max_span:
            width = 1
            break
    else:
        width = int(_choose_bin_width(last - first))
    periods = instants.astype(date_type).astype(np.int64) // width
    starts = np.arange(periods[0], periods[-1] + 1) * width
    lows, highs = (np.clip(bound, first, last).astype(date_type).astype(str) for bound in (starts, starts + width - 1))
    return periods - periods[0], list(zip(lows.tolist(), highs.tolist(), strict=True))


def compute_histogram(values: FieldValues, matches: U64, selected: U64, ordinals: I64) -> tuple[Bin, ...]:
    """Return the histogram of the bitset `matches`, which has the values `ordinals` and the subset `selected`."""
    if not len(ordinals):
        return ()
    bins, bounds = (_bin_dates if values.kind == "date" else _bin_numbers)(values, ordinals)
    bin_by_ordinal, counts = np.zeros(len(values.sorted_values), np.int32), np.zeros((2, len(bounds)), np.int64)
    bin_by_ordinal[ordinals] = bins
    keys = bin_by_ordinal[values.ordinals]
    count_keys(matches.reshape(-1), values.offsets, keys, counts[0])
    count_keys(selected.reshape(-1), values.offsets, keys, counts[1])
    return tuple(
        Bin(*bin_bounds, *bin_counts) for bin_bounds, bin_counts in zip(bounds, counts.T.tolist(), strict=True)
    )
