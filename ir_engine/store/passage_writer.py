"""Building a segment's passages and defined names. Only a *long* document, one of several passages, stores any.

Besides the sections of `unit_postings`, there are:

    passage_bounds   u32 rows: see `passages.TEXT_START` and the following columns
    passage_freqs    u32 by term id: the passages and short documents that contain the term
    passage_blocks_  the blocks of each passage, as in `stored_fields`. Absent if no long document has a structure
    name_passages    i32: the passage that defines each name, or -1 in a short document
    name_kinds       u8: 1 if the name is a heading

Once a segment has MAX_UNITS passages, a document stays one passage. Names past MAX_UNITS are not stored.
"""

from dataclasses import dataclass, field
from itertools import islice, pairwise

import msgspec
import numpy as np

from ir_engine.analysis.analyzer import Analyzer
from ir_engine.analysis.passage_splitter import MAX_UNSPLIT_TOKENS, split_passages
from ir_engine.analysis.stopword_flag import is_stopword
from ir_engine.analysis.token_stream import TermTable, TokenStream
from ir_engine.analysis.tokenizer import tokenize_documents
from ir_engine.document.batches import RecordBatch
from ir_engine.document.definitions import Definition, find_definitions
from ir_engine.document.structure import NO_STRUCTURE, Block, decode_blocks, locate_blocks, partition_blocks
from ir_engine.store import passages
from ir_engine.store.container import ContainerFile
from ir_engine.store.forward_index import find_marker_positions
from ir_engine.store.record_offsets import find_record_offsets
from ir_engine.store.stored_fields import MAX_UNSPLIT_BYTES, compress_records
from ir_engine.store.unit_postings import (
    IN_CONTEXT_FLAG,
    IN_HEADING_FLAG,
    MAX_UNITS,
    NAME_PREFIX,
    PASSAGE_PREFIX,
    TERM_FREQ_MASK,
    UNIT_SHIFT,
    build_unit_sections,
)
from ir_engine.util.arrays import I32, I64, Array, compute_offsets

_MAX_CONTEXT_TOKENS = 32  # Of a title or a heading, whose terms are repeated for each passage beneath it.
_MAX_DOCUMENT_NAMES = 1 << 18  # Bounds the memory for generated code. Further names are only text.


@dataclass
class _Outline:
    """What the blocks of a segment's documents contribute. `strings` has the distinct headings and names."""

    strings: dict[str, int] = field(default_factory=dict)
    headings: list[tuple[int, int, int]] = field(default_factory=list)  # Passage, index in `strings`, and flag.
    names: list[tuple[int, int, int, bool]] = field(default_factory=list)  # Doc, passage, string, and is_heading.
    structures: dict[int, bytes] = field(default_factory=dict)  # By passage.

    def intern_string(self, string: str) -> int:
        return self.strings.setdefault(string, len(self.strings))

    def add_passages(self, text: str, blocks: list[Block], text_offsets: I64, first_passage: int) -> None:
        for passage, (headings, own_blocks) in enumerate(
            partition_blocks(blocks, text, text_offsets.tolist()), first_passage
        ):
            self.structures[passage] = msgspec.json.encode(own_blocks)
            for heading in headings:
                flag = IN_HEADING_FLAG if heading is headings[-1] else IN_CONTEXT_FLAG
                self.headings.append((passage, self.intern_string(heading.heading), flag))

    def add_names(self, local_doc_id: int, definitions: list[Definition], text_offsets: I64, first: int) -> None:
        definitions = definitions[: MAX_UNITS - len(self.names)]
        indexes = text_offsets.searchsorted([definition.offset for definition in definitions], "right")
        for passage, (_, name, is_heading) in zip((first + indexes - 1).tolist(), definitions, strict=True):
            self.names.append(
                (local_doc_id, passage if len(text_offsets) else -1, self.intern_string(name), is_heading)
            )


def _stack_columns(*columns: Array | int) -> I64:
    return np.stack(np.broadcast_arrays(*columns), axis=1).astype(np.int64)


class PassageWriter:
    """Splits the long documents of one segment.

    Attributes:
        positions: The index in `tokens.codes` of each passage's first token.
    """

    def __init__(self, batches: list[RecordBatch], texts: list[str], tokens: TokenStream) -> None:
        self._tokens, self._outline = tokens, _Outline()
        self._title_markers, self._text_markers = find_marker_positions(tokens)
        is_long = tokens.offsets[1:] - self._text_markers - 1 > MAX_UNSPLIT_TOKENS
        docs, starts, bounds = [np.empty(0, np.int64)], [np.empty(0, np.int64)], [np.empty((0, 4), np.int64)]
        passage_count = 0
        for batch, (first, end) in zip(
            batches, pairwise(compute_offsets([len(batch.rows) for batch in batches]).tolist()), strict=True
        ):
            for index in range(end - first) if batch.structures else np.flatnonzero(is_long[first:end]).tolist():
                local_doc_id, text = first + index, texts[first + index]
                blocks = decode_blocks(batch.structures[index]) if batch.structures else []
                definitions = list(islice(find_definitions(text, blocks), _MAX_DOCUMENT_NAMES))
                rows = (
                    split_passages(text, blocks, definitions) if is_long[local_doc_id] else np.empty((0, 2), np.int64)
                )
                text_offsets = rows[: None if 1 < len(rows) <= MAX_UNITS - passage_count else 0, 1]
                if definitions:
                    self._outline.add_names(local_doc_id, definitions, text_offsets, passage_count)
                if len(text_offsets):
                    if blocks := locate_blocks(blocks, text, batch.provenance.unit, batch.rows[index]):
                        self._outline.add_passages(text, blocks, text_offsets, passage_count)
                    docs.append(np.full(len(rows), local_doc_id))
                    starts.append(rows[:, 0] + (self._text_markers[local_doc_id] + 1))
                    bounds.append(_compute_bounds(batch, index, text, text_offsets))
                    passage_count += len(rows)
        self._docs, self.positions, self._bounds = np.concatenate(docs), np.concatenate(starts), np.concatenate(bounds)

    def build_sections(
        self, analyzer: Analyzer, terms: TermTable, doc_freqs: Array, offsets: Array
    ) -> dict[str, Array]:
        """Return the sections, given each term's doc_freq and the byte offset of each of `positions` in the stream."""
        outline, sections = self._outline, dict[str, Array]()
        string_terms, string_offsets = _look_up_strings(list(outline.strings), analyzer, terms)
        if len(self._docs):
            sections |= self._build_passage_sections(terms, string_terms, string_offsets)
            sections["passage_bounds"] = np.column_stack([self._bounds, offsets]).astype(np.uint32)
            sections["passage_freqs"] = count_unit_freqs(sections, doc_freqs)
        if outline.structures:
            structures = [outline.structures.get(passage, NO_STRUCTURE) for passage in range(len(self._docs))]
            sections |= compress_records(structures, passages.BLOCKS_PREFIX)
        names = np.array(outline.names, np.int64).reshape(-1, 4)
        if len(names := names[np.diff(string_offsets)[names[:, 2]] > 0]):  # A name such as "-" has no token.
            docs, name_passages, strings, kinds = names.T
            starts, ends = string_offsets[strings], string_offsets[strings + 1]
            ranges = _stack_columns(np.arange(len(docs)), starts, ends, 0)
            units = build_unit_sections(string_terms, ranges, docs, ends - starts, len(self._tokens), len(terms.hashes))
            units |= {"passages": name_passages.astype(np.int32), "kinds": kinds.astype(np.uint8)}
            sections |= {NAME_PREFIX + name: array for name, array in units.items()}
        return sections

    def _build_passage_sections(self, terms: TermTable, string_terms: I32, string_offsets: I64) -> dict[str, Array]:
        tokens, docs, units = self._tokens, self._docs, np.arange(len(self._docs))
        ends = np.minimum(np.append(self.positions[1:], len(tokens.codes)), tokens.offsets[docs + 1])
        # Stopwords would be a third of the postings. The appended -1 is the term of a marker.
        content_terms = np.append(np.where(is_stopword(terms.hashes), -1, np.arange(len(terms.hashes))), -1)
        content_terms = content_terms.astype(np.int32)
        term_ids = np.concatenate([content_terms[terms.word_term_ids][tokens.codes >> 1], content_terms[string_terms]])
        heading_units, strings, flags = np.array(self._outline.headings, np.int64).reshape(-1, 3).T
        context = np.concatenate(
            [
                _stack_columns(units, self._title_markers[docs] + 1, self._text_markers[docs], IN_CONTEXT_FLAG),
                _stack_columns(heading_units, *(len(tokens.codes) + string_offsets[[strings, strings + 1]]), flags),
            ]
        )
        context[:, 2] = np.minimum(context[:, 2], context[:, 1] + _MAX_CONTEXT_TOKENS)
        ranges = np.concatenate([_stack_columns(units, self.positions, ends, 0), context])
        sections = build_unit_sections(term_ids, ranges, docs, ends - self.positions, len(tokens), len(terms.hashes))
        return {PASSAGE_PREFIX + name: array for name, array in sections.items()}


def _compute_bounds(batch: RecordBatch, index: int, text: str, text_offsets: I64) -> I64:
    """Return the columns of `passage_bounds` up to RECORD_END."""
    offsets, encoded = np.append(text_offsets, len(text)), batch.encoded_records[index]
    bounds = np.zeros((len(text_offsets), 4), np.int64)
    bounds[:, passages.TEXT_START], bounds[:, passages.TEXT_END] = offsets[:-1], offsets[1:]
    # Without a stored mapping, the roles of the fields depend on their values, so the text cannot be left out.
    if len(encoded) > MAX_UNSPLIT_BYTES and batch.provenance.columns.mapping:
        record_offsets = find_record_offsets(batch.records[index], batch.provenance.columns, encoded, text, offsets)
        bounds[:, passages.RECORD_START], bounds[:, passages.RECORD_END] = record_offsets[:-1], record_offsets[1:]
    return bounds


def _look_up_strings(strings: list[str], analyzer: Analyzer, terms: TermTable) -> tuple[I32, I64]:
    """Return the term id of each token of `strings`, or -1 if no document has it, and the offsets of the strings."""
    if not strings:
        return np.empty(0, np.int32), np.zeros(1, np.int64)
    tokens = tokenize_documents(strings)
    hashes = analyzer.hash_words(analyzer.list_spellings(tokens.vocabulary))
    term_ids = terms.hashes.searchsorted(hashes)
    is_known = term_ids < terms.hashes.searchsorted(hashes, "right")
    return np.where(is_known, term_ids, -1).astype(np.int32)[tokens.codes >> 1], tokens.offsets


def count_unit_freqs(sections: ContainerFile | dict[str, Array], doc_freqs: Array) -> Array:
    """Return `doc_freqs` with each long document replaced by its passages that contain the term."""
    postings, term_starts = sections["passage_postings"], sections["passage_term_starts"]
    occurrences = np.flatnonzero(postings & TERM_FREQ_MASK)
    docs, starts = sections["passage_docs"][postings[occurrences] >> UNIT_SHIFT], occurrences.searchsorted(term_starts)
    is_repeat = np.concatenate([[False], docs[1:] == docs[:-1], [False]])
    is_repeat[starts] = False
    return np.asarray(doc_freqs + np.diff(compute_offsets(is_repeat)[starts]), np.uint32)
