"""Counts with their nouns, for messages."""


def format_count(count: int, singular: str, plural: str = "") -> str:
    """Return text such as "1 hit" or "1,200 hits". `plural` defaults to `singular` plus "s"."""
    return f"{count:,} {singular if count == 1 else plural or singular + 's'}"
