"""The options that define a copy."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from numbers import Real

from ir_engine.errors import UsageError
from ir_engine.util.validation import validate_choice

METHODS = ("minhash", "simhash", "containment")
KEEP_POLICIES = ("first", "longest")
DEFAULT_THRESHOLD = 0.8
DEFAULT_KEYS = ("doi", "pmid")
SHORT_TEXT_WORDS = 6  # Texts with fewer words are copies only if their signs and other fields are equal too.
_MIN_LSH_THRESHOLD = 0.5  # Below it, LSH banding excludes too few pairs.

FieldNames = str | Sequence[str] | None


@dataclass(frozen=True)
class Settings:
    threshold: float = DEFAULT_THRESHOLD
    method: str = "minhash"
    keep: str = "first"
    keys: tuple[str, ...] | None = None  # None selects DEFAULT_KEYS, where a source has them.
    ignore_fields: tuple[str, ...] = ()

    @property
    def key_fields(self) -> tuple[str, ...]:
        return DEFAULT_KEYS if self.keys is None else self.keys

    @property
    def uses_terms(self) -> bool:
        """Whether a document's features are its terms (stems) instead of its shingles."""
        return self.method == "simhash"

    @property
    def uses_lsh(self) -> bool:
        """Whether LSH banding selects the candidates. Otherwise every document enters the similarity join."""
        return self.method != "containment" and self.threshold >= _MIN_LSH_THRESHOLD


def make_settings(threshold: float, method: str, keep: str, keys: FieldNames, ignore_fields: FieldNames) -> Settings:
    """Validate and normalize the caller's options."""
    key_fields = None if keys is None else _validate_field_names("keys", keys)
    ignored = _validate_field_names("ignore_fields", ignore_fields or ())
    if not isinstance(threshold, Real) or not 0 < threshold <= 1:
        raise UsageError(f"The threshold must be above 0 and at most 1, such as 0.8, not {threshold!r}.")
    method, keep = validate_choice("method", method, METHODS), validate_choice("keep", keep, KEEP_POLICIES)
    return Settings(float(threshold), method, keep, key_fields, ignored)


def _validate_field_names(parameter: str, value: str | Sequence[str]) -> tuple[str, ...]:
    names = [value] if isinstance(value, str) else value
    if not isinstance(names, Collection) or not all(isinstance(name, str) for name in names):
        raise UsageError(f"{parameter} must be a field name or a list of field names, not {value!r}.")
    return tuple(filter(None, dict.fromkeys(names)))
