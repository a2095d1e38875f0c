"""Reading a segment's passages. `passage_writer` describes the sections.

A *passage id* numbers the passages of one segment. A short document is one passage, with the id WHOLE_DOCUMENT.
"""

from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import msgspec
import numpy as np

from ir_engine.analysis.token_stream import TokenStream
from ir_engine.document.document import Document
from ir_engine.document.file_metadata import UrlResolver
from ir_engine.document.structure import NO_STRUCTURE
from ir_engine.store.stored_fields import read_record_range, read_records
from ir_engine.util.arrays import I64, U32, Array, compute_offsets

if TYPE_CHECKING:
    from ir_engine.store.segment_reader import SegmentReader

WHOLE_DOCUMENT = -1
BLOCKS_PREFIX = "passage_blocks_"

# The columns of `passage_bounds`.
(
    TEXT_START,  # In characters of the document's text.
    TEXT_END,
    RECORD_START,  # In bytes of the stored record. Both are 0 if the passage is read by decoding the whole record.
    RECORD_END,
    STREAM_START,  # In bytes of the forward index.
    BOUND_COUNT,
) = range(6)


class Excerpt(NamedTuple):
    """One passage of a document.

    Attributes:
        document: The document, with only the passage as its text and blocks. Its `fields` may lack the text.
        start: The character offset of the passage in the whole text.
        is_last: Whether the passage ends the text.
    """

    document: Document
    start: int
    is_last: bool


def read_excerpt(segment: SegmentReader, local_doc_id: int, passage_id: int, url_resolver: UrlResolver) -> Excerpt:
    """Read a passage, in constant time unless the text is joined from several values."""
    if passage_id == WHOLE_DOCUMENT:
        return Excerpt(segment.read_documents([local_doc_id], url_resolver)[0], 0, True)
    container, passage_ids = segment.container, segment.get_passage_ids(local_doc_id)
    bounds = container["passage_bounds"]
    text_start, text_end, record_start, record_end, _ = bounds[passage_id].tolist()
    has_blocks = BLOCKS_PREFIX + "records" in container
    structure = read_records(container, [passage_id], BLOCKS_PREFIX)[0] if has_blocks else NO_STRUCTURE
    if record_end:
        record = read_record_range(container, local_doc_id, 0, int(bounds[passage_ids[0], RECORD_START]))
        record += read_record_range(container, local_doc_id, int(bounds[passage_ids[-1], RECORD_END]))
        text = msgspec.json.decode(b'"%b"' % read_record_range(container, local_doc_id, record_start, record_end))
    else:
        record, text = segment.read_records([local_doc_id])[0], None
    document = segment.decode_document(local_doc_id, record, structure, url_resolver)
    document = replace(document, text=document.text[text_start:text_end] if text is None else text)
    return Excerpt(document, text_start, passage_id == passage_ids[-1])


def split_into_passages(segment: SegmentReader, local_doc_ids: Array, tokens: TokenStream) -> tuple[TokenStream, I64]:
    """Split the body `tokens` of ascending `local_doc_ids` into one entry for each passage or short document.

    A title belongs to the first passage. Also return each entry's *vector id*: the local doc id of a short document,
    and the segment's document count plus the passage id otherwise.
    """
    offsets: U32 = segment.passage_offsets
    passage_counts = (offsets[local_doc_ids + 1] - offsets[local_doc_ids]).astype(np.int64)
    if not passage_counts.any():
        return tokens, np.asarray(local_doc_ids, np.int64)
    entry_offsets = compute_offsets(np.maximum(passage_counts, 1))
    owners = np.repeat(np.arange(len(local_doc_ids)), np.diff(entry_offsets))
    ranks, is_passage = np.arange(len(owners)) - entry_offsets[owners], passage_counts[owners] > 0
    passage_ids = offsets[local_doc_ids[owners]] + ranks
    length_sums = compute_offsets(segment.container["passage_lengths"])
    starts = tokens.offsets[owners + 1] - (length_sums[offsets[local_doc_ids[owners] + 1]] - length_sums[passage_ids])
    starts = np.where(ranks > 0, starts, tokens.offsets[owners])
    vector_ids = np.where(is_passage, len(segment) + passage_ids, local_doc_ids[owners])
    return TokenStream(tokens.codes, np.append(starts, tokens.offsets[-1]), tokens.vocabulary), vector_ids
