"""Counts by cause, for messages."""

from collections import Counter
from collections.abc import Iterable


def format_cause_counts(causes: Iterable[str]) -> str:
    """Return text such as "12 ignored, 3 hidden", the most frequent cause first."""
    return ", ".join(f"{count:,} {cause}" for cause, count in Counter(causes).most_common())
