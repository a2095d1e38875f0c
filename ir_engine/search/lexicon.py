"""The sorted words of all segments, for wildcard and fuzzy queries, spelling correction and completion."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from ir_engine.analysis.scanner import PADDING
from ir_engine.analysis.token_stream import hash_joined_strings
from ir_engine.search.word_list import WordList
from ir_engine.store.container import ContainerFile
from ir_engine.store.reader import IndexReader
from ir_engine.store.segment_reader import SegmentReader
from ir_engine.store.vocabulary import get_live_surface_forms
from ir_engine.util.arrays import I32, I64, U64, compute_offsets
from ir_engine.util.cache import cached_on_owner

# The columns of a word entry: the word's id in its segment, the minimum and maximum ordinal among the segment's words
# with the same term, and the range of that term's postings.
WORD_ID, MIN_ORDINAL, MAX_ORDINAL, POSTINGS_START, POSTINGS_STOP, WORD_ENTRY_SIZE = range(6)


@dataclass(frozen=True)
class Lexicon(WordList):
    """The normalized, unstemmed words of the live documents, from all fields.

    Attributes:
        term_hashes: The term hash of each word.
        frequencies: The number of occurrences of each word.
        surface_forms: The accented form by ordinal, for the words that mostly occur with accents.
        ordinal_maps: For each segment, the ordinal of each word id, or -1 if no live document there has the word.
    """

    term_hashes: U64
    frequencies: I64
    surface_forms: dict[int, str]
    ordinal_maps: list[I32]

    def get_surface_form(self, ordinal: int) -> str:
        """Return the surface form of a word."""
        return self.surface_forms.get(ordinal) or self.words[ordinal]


def _read_word_lines(container: ContainerFile) -> bytes:
    return container.read_array("words").tobytes() + b"\n"


@cached_on_owner
def _hash_segment_words(container: ContainerFile) -> U64:
    return hash_joined_strings(_read_word_lines(container), len(container["word_terms"]), "\n")


@cached_on_owner
def get_vocabulary_hashes(reader: IndexReader) -> tuple[U64, I64]:
    """Return the hashes of the unstemmed words of all segments, concatenated, and the offset of each segment."""
    hashes = [_hash_segment_words(segment.container) for segment in reader.segments]
    return np.concatenate([np.empty(0, np.uint64), *hashes]), compute_offsets(list(map(len, hashes)))


def _sort_lines(lines: bytes, line_indexes: I64) -> tuple[list[str], I64]:
    """Return the lines at `line_indexes` in sorted order, and the permutation that sorts them.

    numpy presorts by the first eight bytes, which leaves Python's sort only the ties to resolve.
    """
    data = np.frombuffer(lines + PADDING, np.uint8)
    line_offsets = np.append(0, np.flatnonzero(data == ord("\n")) + 1)
    order = np.argsort(np.ndarray(len(lines), ">u8", data, strides=(1,))[line_offsets[line_indexes]].astype(np.uint64))
    starts, sizes = line_offsets[line_indexes[order]], np.diff(line_offsets)[line_indexes[order]]
    offsets = compute_offsets(sizes)
    words = data[np.repeat(starts - offsets[:-1], sizes) + np.arange(offsets[-1])].tobytes().decode().split("\n")
    final_order = sorted(range(len(line_indexes)), key=words.__getitem__)
    return list(map(words.__getitem__, final_order)), order[final_order]


@cached_on_owner
def get_lexicon(reader: IndexReader) -> Lexicon:
    """Merge the vocabularies of all segments."""
    # Up to `ordinals`, the arrays have one element for each word of each segment.
    word_hashes, offsets = get_vocabulary_hashes(reader)
    slices = list(map(slice, offsets[:-1], offsets[1:], strict=True))
    live_freqs, term_hashes = np.zeros(len(word_hashes), np.int64), np.zeros(len(word_hashes), np.uint64)
    for segment, span in zip(reader.segments, slices, strict=True):
        is_word, codes = segment.terms.word_term_ids >= 0, segment.read_tokens(body=False, words=False).codes
        live_freqs[span] = np.bincount(codes >> 1, minlength=len(is_word)) * is_word
        term_hashes[span][is_word] = segment.terms.hashes[segment.terms.word_term_ids[is_word]]
    live = np.flatnonzero(live_freqs)
    live = live[np.argsort(word_hashes[live])]
    is_first = np.diff(word_hashes[live], prepend=~word_hashes[live[:1]]) != 0
    lines = b"".join(_read_word_lines(segment.container) for segment in reader.segments)
    words, order = _sort_lines(lines, live[is_first])
    ordinals = np.full(len(word_hashes), -1, np.int32)
    ordinals[live] = np.argsort(order)[np.cumsum(is_first) - 1]
    frequencies = np.bincount(ordinals[live], live_freqs[live], len(words)).astype(np.int64)
    surface_forms: dict[int, str] = {}
    accented_freqs: Counter[int] = Counter()
    for segment, span in zip(reader.segments, slices, strict=True):
        for word_id, surface_form in get_live_surface_forms(segment).items():
            ordinal = int(ordinals[span.start + word_id])
            accented_freqs[ordinal] += live_freqs[span.start + word_id]
            if ordinal >= 0 and 2 * accented_freqs[ordinal] >= frequencies[ordinal]:
                surface_forms[ordinal] = surface_form
    return Lexicon(
        words, term_hashes[live[is_first][order]], frequencies, surface_forms, [ordinals[span] for span in slices]
    )


def _build_word_entries(segment: SegmentReader, ordinal_map: I32) -> tuple[I32, I32]:
    """Return the ascending ordinals of the live words of `segment`, and the word entry of each."""
    word_ids = np.flatnonzero(ordinal_map >= 0)
    word_ids = word_ids[np.argsort(ordinal_map[word_ids])]
    ordinals, term_ids = ordinal_map[word_ids], segment.terms.word_term_ids[word_ids]
    offsets = segment.container["term_starts"]
    min_ordinals, max_ordinals = np.full(len(offsets), ordinals.max(initial=0)), np.zeros(len(offsets), np.int32)
    np.minimum.at(min_ordinals, term_ids, ordinals)
    np.maximum.at(max_ordinals, term_ids, ordinals)
    columns = word_ids, min_ordinals[term_ids], max_ordinals[term_ids], offsets[term_ids], offsets[term_ids + 1]
    return ordinals, np.stack(columns, axis=1, dtype=np.int32, casting="unsafe")


@cached_on_owner
def get_word_entry_table(reader: IndexReader) -> tuple[int, object]:
    """Return the address of a table for kernels, and the arrays that keep that address valid.

    Each segment has a row of three: the address of its ordinals, the address of its word entries, and their count.
    """
    arrays = list(map(_build_word_entries, reader.segments, get_lexicon(reader).ordinal_maps, strict=True))
    table = np.array(
        [(ordinals.ctypes.data, entries.ctypes.data, len(ordinals)) for ordinals, entries in arrays], np.int64
    )
    return table.ctypes.data, (arrays, table)
