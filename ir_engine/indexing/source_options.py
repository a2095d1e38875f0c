"""Read options per source. An option of an update applies to the paths that it names, from then on."""

from dataclasses import dataclass
from typing import Any

import msgspec

from ir_engine.sources.options import ReadOptions
from ir_engine.sources.path_filter import PathFilter
from ir_engine.sources.source import PathSource, get_source_name, list_key_prefixes
from ir_engine.store.manifest import SourceState

Overrides = dict[str, Any]  # By field name of `ReadOptions` or `FieldOptions`.


@dataclass(frozen=True)
class SourceOptions:
    """The read options of one source. The overrides of an inner key take precedence."""

    defaults: dict[str, Any]  # `Settings.reading`
    overrides: dict[str, Overrides]  # By the key of the source, or of a directory or file in it.

    def get_options(self, file_key: str) -> ReadOptions:
        values = self.defaults | self.defaults["columns"]
        for prefix in list_key_prefixes(file_key):
            values |= self.overrides.get(prefix, {})
        return msgspec.convert(values | {"columns": values}, ReadOptions)

    def create_path_filter(self, source_name: str) -> PathFilter:
        include, exclude = (
            {source_name: self.defaults.get(option, ())}
            | {key: values[option] for key, values in self.overrides.items() if option in values}
            for option in ("include", "exclude")
        )
        return PathFilter(include, exclude)

    def get_scope(self, file_key: str) -> str:
        """Return the innermost key with overrides that contains `file_key`."""
        prefixes = list_key_prefixes(file_key) if len(self.overrides) > 1 else []
        return next((prefix for prefix in reversed(prefixes) if prefix in self.overrides), get_source_name(file_key))


def apply_overrides(source: PathSource, state: SourceState, requested: Overrides) -> dict[str, Overrides]:
    """Return the overrides of `state` after `requested` is applied to the named parts of `source`."""
    overrides: dict[str, Overrides] = {source.name: {}, **state.options}
    for key, values in overrides.items():
        if source.is_in_scope(key):
            overrides[key] = {name: value for name, value in values.items() if name not in requested}
    for key in (source.scopes or [source.name]) if requested else ():
        overrides[key] = overrides.get(key, {}) | requested
    return overrides
