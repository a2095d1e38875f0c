"""Rejects an update that requests other settings than the index was built with."""

from pathlib import Path
from typing import Any

from ir_engine.analysis.languages import AUTO_LANGUAGE, resolve_language
from ir_engine.errors import UsageError
from ir_engine.store.manifest import Settings

# The options of `Index.build` that an update cannot change.
BUILD_SETTINGS = ("split", "themes", "phrases", "language", "spacy_model")


def validate_same_settings(settings: Settings, requested: dict[str, Any]) -> None:
    """Raise UsageError if a value in `requested` differs from the one in `settings`."""
    for name, value in requested.items():
        stored = (vars(settings) | settings.reading)[name]
        value = resolve_language(value) if name == "language" else value
        if name == "language" and value == AUTO_LANGUAGE:  # The first build chose it.
            continue
        if stored != value and not (name == "spacy_model" and stored == str(Path(value).absolute())):
            label = name.replace("_", " ")
            raise UsageError(
                f"The index was built with {f'no {label}' if stored is None else f'{label} {stored!r}'}, but {value!r} "
                "is requested. Omit that option to update the index, or add --replace to rebuild it from these sources."
            )
