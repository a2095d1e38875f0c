"""Conversion of results to JSON values, for `--json` and the web API."""

import dataclasses
import math
from collections.abc import Iterable, Mapping
from os import PathLike
from typing import Any


def hide_file_uri(url: str | None) -> str | None:
    """Return None for a file URI, which would disclose a path on the server in a web response."""
    return None if url and url.startswith("file:") else url


def to_json_value(value: Any) -> Any:
    """Convert `value` recursively, by its `to_dict()` if it has one, or else by its public fields."""
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None
    if hasattr(value, "to_dict"):
        return to_json_value(value.to_dict())
    if hasattr(value, "tolist"):
        return to_json_value(value.tolist())
    if dataclasses.is_dataclass(value):
        names = (field.name for field in dataclasses.fields(value) if not field.name.startswith("_"))
        return {name: to_json_value(getattr(value, name)) for name in names}
    if isinstance(value, Mapping):
        return {str(key): to_json_value(item) for key, item in value.items()}
    if isinstance(value, PathLike):
        return str(value)
    if isinstance(value, Iterable):
        return [to_json_value(item) for item in value]
    raise TypeError(f"{type(value).__name__} is not JSON serializable")
