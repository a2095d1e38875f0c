"""File names in a segment: hashes for look-up by name, and the removal of derived titles from the body tokens."""

import re

import numpy as np
from xxhash import xxh3_64_intdigest

from ir_engine.analysis.normalization import normalize_text
from ir_engine.analysis.token_stream import TokenStream
from ir_engine.document.batches import RecordBatch
from ir_engine.document.file_metadata import get_file_name, has_file_metadata, is_first_part, split_extension
from ir_engine.store.forward_index import find_marker_positions
from ir_engine.util.arrays import Array, Bools, compute_offsets

NAME_HASHES = "name_hashes"  # [document, 4]: `hash_name` of the file name and of its stem. Zeros without a name.
DERIVED_TITLE_LENGTHS = "derived_title_lengths"  # [document]: the token count of a title that comes from the file.

_SEPARATORS = re.compile(r"[\s._-]+")


def hash_name(name: str) -> tuple[int, int]:
    """Return a hash of `name`, and a hash that ignores case, accents and separators."""
    normalized = _SEPARATORS.sub("", name.lower() if name.isascii() else normalize_text(name))
    exact_bytes, normalized_bytes = name.encode(errors="replace"), normalized.encode(errors="replace")
    return xxh3_64_intdigest(exact_bytes), xxh3_64_intdigest(normalized_bytes, seed=1)


def build_name_sections(batches: list[RecordBatch], tokens: TokenStream, has_derived_title: Bools) -> dict[str, Array]:
    """Return the sections NAME_HASHES and DERIVED_TITLE_LENGTHS, or none if no batch needs them."""
    if not any(has_file_metadata(batch.provenance) or batch.provenance.title for batch in batches):
        return {}
    hashes, start = np.zeros((len(tokens), 4), np.uint64), 0
    for batch in batches:
        if has_file_metadata(batch.provenance):
            name = get_file_name(batch.provenance)
            row = np.array([*hash_name(name), *hash_name(split_extension(name)[0])], np.uint64)
            hashes[start : start + len(batch.rows)][list(map(is_first_part, batch.external_ids))] = row
        start += len(batch.rows)
    title_markers, text_markers = find_marker_positions(tokens)
    title_lengths = text_markers - title_markers - 1
    sections = {DERIVED_TITLE_LENGTHS: (title_lengths * has_derived_title).astype(np.uint32)}
    return (
        sections | {NAME_HASHES: hashes} if any(has_file_metadata(batch.provenance) for batch in batches) else sections
    )


def remove_leading_tokens(tokens: TokenStream, counts: Array) -> TokenStream:
    """Return `tokens` without the first `counts[i]` tokens of each document i."""
    counts = counts.astype(np.int64)
    if not counts.any():
        return tokens
    removed_offsets = compute_offsets(counts)
    positions = np.repeat(tokens.offsets[:-1] - removed_offsets[:-1], counts) + np.arange(removed_offsets[-1])
    return TokenStream(np.delete(tokens.codes, positions), tokens.offsets - removed_offsets, tokens.vocabulary)
