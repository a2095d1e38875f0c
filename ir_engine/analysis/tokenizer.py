"""The tokenizer, for documents in bulk and for single texts such as queries."""

from collections.abc import Sequence

import numpy as np

from ir_engine.analysis import scanner
from ir_engine.analysis.normalization import apply_to_words, normalize_text, to_surface_form
from ir_engine.analysis.token_stream import TokenStream, Vocabulary
from ir_engine.util.arrays import I32, I64, U8, U32, Array, compute_offsets

MAX_COMPOUND_PARTS = 12  # A longer compound is encoded data, such as base64, which nobody types in lower case.


def _scan_text(text: str, split_compounds: bool) -> tuple[U8, I32]:
    """Return the tokens of `text` as lines of UTF-8, and their spans."""
    data = np.frombuffer(text.encode("utf-8", "replace") + scanner.PADDING, np.uint8)
    lines, spans = np.empty(2 * len(data), np.uint8), np.empty((len(text), 2), np.int32)
    classes = scanner.get_character_classes(text.isascii(), split_compounds)
    lines_size, token_count = scanner.extract_words(data, classes, lines, spans)
    return lines[:lines_size], spans[:token_count]


def tokenize_words(text: str, split_compounds: bool = True, keep_accents: bool = False) -> list[str]:
    """Return the normalized word of each token of `text`, or its surface form if `keep_accents`."""
    words = _scan_text(text, split_compounds)[0].tobytes().decode().split("\n")[:-1]
    return words if text.isascii() else apply_to_words(to_surface_form if keep_accents else normalize_text, words)


def tokenize_query_words(text: str, split_compounds: bool = True) -> list[str]:
    """`tokenize_words` for short texts. Most are ASCII letters and spaces, for which `str.split` is faster."""
    is_simple = text.isascii() and text.replace(" ", "").isalnum() and (not split_compounds or text.islower())
    return text.lower().split() if is_simple else tokenize_words(text, split_compounds)


def find_token_spans(text: str, split_compounds: bool = True) -> I32:
    """Return a row (start, stop) of character offsets for each token of `text`."""
    return _scan_text(text, split_compounds)[1]


def tokenize_documents(*columns: Sequence[str], split_compounds: bool = True) -> TokenStream:
    """Tokenize documents that are given as parallel `columns`, such as titles and texts."""
    doc_count = len(columns[0])
    texts = [text for column in columns for text in column]
    doc_indexes = np.tile(np.arange(doc_count), len(columns))
    return tokenize_fields(texts, doc_indexes, np.full(len(texts), -1), doc_count, 0, split_compounds)


def tokenize_fields(
    texts: list[str],
    doc_indexes: Array,
    markers: Array,
    doc_count: int,
    marker_count: int,
    split_compounds: bool = True,
) -> TokenStream:
    """Tokenize the fields of `doc_count` documents.

    Args:
        texts: The text of each field.
        doc_indexes: The document of each field. The fields of one document keep their order.
        markers: The word id of the marker token that precedes each field, or -1 for none.
        marker_count: The number of word ids that are reserved for markers.
        split_compounds: Whether each part of a camelCase word, and a superscript number, is a token.
    """
    encoded = list(map(str.encode, texts))
    offsets = compute_offsets(np.fromiter(map(len, encoded), np.int64, len(encoded)) + 1)
    encoded.append(scanner.PADDING)
    joined = b"\n".join(encoded)
    del encoded
    order = np.argsort(doc_indexes, kind="stable")
    fields = np.stack([offsets[:-1][order], offsets[1:][order] - 1, markers[order]], axis=1)
    data, classes = np.frombuffer(joined, np.uint8), scanner.get_character_classes(joined.isascii(), split_compounds)
    # Sized for the worst case: untouched pages use no memory.
    codes, lines = np.empty(len(data) + len(texts), np.uint32), np.empty(2 * len(data), np.uint8)
    continuations = np.empty(len(data) // 2 + 1, np.int64)
    field_offsets = np.zeros(len(texts) + 1, np.int64)
    # By Heaps' law, a vocabulary grows about as the square root of the text. A table that overflows is enlarged.
    slot_count = 1 << (int(64 * len(data) ** 0.5) + len(data) // 400 + 4 * marker_count).bit_length()
    word_count = -1
    while word_count < 0:
        table, counts = np.zeros((slot_count, 2), np.uint64), np.zeros(slot_count * 5 // 8, np.int32)
        word_count, lines_size, continuation_count = scanner.intern_words(
            data, fields, classes, marker_count, table, counts, (codes, field_offsets[1:], lines, continuations)
        )
        slot_count *= 4
    words = lines[:lines_size].tobytes().decode().split("\n")[:-1]
    vocabulary, word_ids = _build_vocabulary(words, counts[marker_count:word_count].astype(np.int64), marker_count)
    codes = codes[: field_offsets[-1]]
    scanner.remap_word_ids(codes, word_ids.astype(np.uint32))
    doc_offsets = field_offsets[compute_offsets(np.bincount(doc_indexes, minlength=doc_count))]
    continuations = continuations[:continuation_count]
    compounds = _collect_compounds(codes, continuations, vocabulary.words)
    compound_doc_indexes = np.flatnonzero(np.diff(continuations.searchsorted(doc_offsets)))
    return TokenStream(codes, doc_offsets, vocabulary, compounds, compound_doc_indexes)


def _collect_compounds(codes: U32, continuations: I64, words: list[str]) -> tuple[str, ...]:
    """Return `TokenStream.compounds`, given the ascending positions of the tokens that continue a compound."""
    run_starts = np.flatnonzero(np.diff(continuations, prepend=-2) > 1)
    part_counts, starts = np.diff(run_starts, append=len(continuations)) + 1, continuations[run_starts] - 1
    compounds: list[str] = []
    for part_count in np.unique(part_counts[part_counts <= MAX_COMPOUND_PARTS]).tolist():
        rows = codes[starts[part_counts == part_count, None] + np.arange(part_count)] >> 1
        _, distinct = np.unique(rows.view(f"V{rows.itemsize * part_count}").ravel(), return_index=True)
        compounds += [" ".join(map(words.__getitem__, row)) for row in rows[distinct].tolist()]
    return tuple(compounds)


def _merge_variants(words: list[str], counts: I64) -> tuple[I64, dict[int, str]]:
    """Merge the `words` that normalize alike, and normalize the representative of each group in place.

    Return the index of each word's representative, and the most frequent surface form of those that have a variant.
    """
    representatives = np.arange(len(words))
    surface_forms: dict[int, str] = {}
    if indexes := [index for index, word in enumerate(words) if not word.isascii()]:
        originals = list(map(words.__getitem__, indexes))
        forms = apply_to_words(normalize_text, originals), apply_to_words(to_surface_form, originals)
        word_indexes = dict(zip(words, range(len(words)), strict=True))
        max_counts: dict[int, int] = {}
        for index, original, normalized, surface_form in zip(indexes, originals, *forms, strict=True):
            if not original == normalized == surface_form:
                representatives[index] = representative = word_indexes.setdefault(normalized, index)
                words[representative] = normalized
                if counts[index] >= max_counts.get(representative, counts[representative]):
                    max_counts[representative], surface_forms[representative] = counts[index], surface_form
    return representatives, surface_forms


def _build_vocabulary(words: list[str], counts: I64, marker_count: int) -> tuple[Vocabulary, I64]:
    """Return the vocabulary of the scanned `words`, and the new word id of each marker and each of `words`."""
    representatives, surface_forms = _merge_variants(words, counts)
    totals = np.bincount(representatives, counts, len(words))
    # Clipped to int16 so that numpy uses radix sort. The order among the most frequent words does not matter.
    order = np.argsort(-np.minimum(totals, 2**15 - 1).astype(np.int16), kind="stable")[: np.count_nonzero(totals)]
    word_ids = np.empty(len(words), np.int64)
    word_ids[order] = np.arange(marker_count, marker_count + len(order))
    vocabulary = Vocabulary(
        [""] * marker_count + list(map(words.__getitem__, order.tolist())),
        marker_count,
        {int(word_ids[index]): form for index, form in surface_forms.items() if form != words[index]},
    )
    return vocabulary, np.concatenate([np.arange(marker_count), word_ids[representatives]])
