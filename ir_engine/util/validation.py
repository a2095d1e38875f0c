"""Validation of the arguments of public functions."""

import operator
from collections.abc import Collection
from typing import Any

from ir_engine.errors import UsageError


def validate_integer(name: str, value: Any, minimum: int, maximum: int | None = None) -> int:
    """Return `value` as an int, or raise a UsageError that names the parameter `name` and its inclusive bounds."""
    try:
        integer = operator.index(value)
    except TypeError:
        integer = minimum - 1
    if integer < minimum or (maximum is not None and integer > maximum) or isinstance(value, bool):
        bounds = f"of {minimum:,} or more" if maximum is None else f"from {minimum:,} to {maximum:,}"
        raise UsageError(f"{name} must be a whole number {bounds}, not {value!r}.")
    return integer


def validate_choice(name: str, value: Any, choices: Collection[str]) -> str:
    """Return `value`, or raise a UsageError that names the parameter `name` and its `choices`."""
    if not isinstance(value, str) or value not in choices:
        raise UsageError(f"{name} must be one of {', '.join(choices)}, not {value!r}.")
    return value
