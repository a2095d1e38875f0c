"""The `include` and `exclude` globs of a source."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from ir_engine.document.batches import OmissionCause
from ir_engine.sources.globs import Glob, compile_globs, find_matching_glob
from ir_engine.sources.source import PathSource, list_key_prefixes

type PatternsByKey = Mapping[str, Sequence[str]]  # By the key of the directory to which they are relative.


class PathFilter:
    """Selects the entries of one source. The patterns of the innermost directory that has its own apply."""

    def __init__(self, include: PatternsByKey, exclude: PatternsByKey) -> None:
        self._include, self._exclude = _compile_patterns(include), _compile_patterns(exclude)

    def __bool__(self) -> bool:
        return any(self._include.values()) or any(self._exclude.values())

    def filter_source(self, source: PathSource) -> PathSource:
        """Return `source` without the excluded files that a walk found."""
        if not self:
            return source
        files, omitted = [], dict[str, OmissionCause]()
        for key, cause in source.omitted.items():
            excluded_key = self.find_excluded_key(key.removesuffix("/"), key.endswith("/"))
            if excluded_key and excluded_key.endswith("/"):
                omitted[excluded_key] = "excluded"
            else:
                omitted[key] = cause
        for file in source.files:
            if file.is_walked and (excluded_key := self.find_excluded_key(file.key)):
                omitted[excluded_key] = "excluded"
            else:
                files.append(file)
        return replace(source, files=files, omitted=omitted)

    def find_excluded_key(self, key: str, is_directory: bool = False) -> str | None:
        """Return the outermost excluded key at or above `key`, with a final slash if it is a directory, or None."""
        if is_directory and any(f"{root}/".startswith(f"{key}/") for root in self._exclude):
            return None  # A part of it has its own globs.
        prefixes = list_key_prefixes(key)
        for prefix, glob in _match_prefixes(self._exclude, prefixes, is_directory):
            if glob and not glob.is_negated:
                return f"{prefix}/" if is_directory or prefix != key else key
        if is_directory or not (matches := _match_prefixes(self._include, prefixes, is_directory)):
            return None
        innermost = next((glob for _, glob in reversed(matches) if glob), None)
        return None if innermost and not innermost.is_negated else key


def _compile_patterns(patterns_by_key: PatternsByKey) -> dict[str, list[Glob]]:
    return {
        key: compile_globs(pattern[1:] if pattern.startswith("./") else pattern for pattern in patterns)
        for key, patterns in patterns_by_key.items()
    }


def _match_prefixes(
    globs_by_key: dict[str, list[Glob]], prefixes: list[str], is_directory: bool
) -> list[tuple[str, Glob | None]]:
    """Return each prefix below the innermost key of `globs_by_key` with its matching glob, or [] without globs."""
    root = next((prefix for prefix in reversed(prefixes[:-1]) if prefix in globs_by_key), "")
    if not (globs := globs_by_key.get(root)):
        return []
    return [
        (prefix, find_matching_glob(globs, prefix[len(root) + 1 :], is_directory or prefix != prefixes[-1]))
        for prefix in prefixes[prefixes.index(root) + 1 :]
    ]
