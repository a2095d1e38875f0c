"""The columns of the address table, through which kernels reach every segment of a commit.

The table has one row of int64 for each segment, so a query is one kernel call however many segments there are.
An address enters the table only after its section has passed its checksum.
"""

(
    DOC_COUNT,  # Deleted documents included.
    # Filled by `IndexReader.keyword_addresses`:
    BUCKET_COUNT,  # The length of HASH_DIRECTORY, minus one.
    HASH_DIRECTORY,  # u32: the index in TERM_HASHES at which each bucket starts.
    TERM_HASHES,  # u64, ascending. A term's index here is its term id in the segment.
    POSTING_OFFSETS,  # u32: term t has the postings from [t] to [t + 1].
    TOTAL_TERM_FREQS,  # u32, by term id.
    DELETED_TERM_STATS,  # u32 pairs by term id: doc_freq and total_term_freq in deleted documents. 0 if there are none.
    POSTING_DOC_IDS,  # u16 local doc ids, ascending within a term.
    POSTING_TERM_FREQS,  # u8: see `postings.decode_term_freq`.
    OVERFLOW_COUNT,  # The number of pairs in OVERFLOW.
    OVERFLOW,  # u32 pairs: posting index and term frequency, for frequencies that do not fit a byte.
    DOC_LENGTHS,  # u32 token counts, by local doc id.
    EXTERNAL_IDS,  # u8: each id in UTF-8, terminated by NUL.
    EXTERNAL_ID_OFFSETS,  # u32, by local doc id.
    # Filled by `IndexReader.stream_addresses`:
    TOKEN_BYTES,  # u8: see `forward_index`.
    TOKEN_OFFSETS,  # u32: document d has the bytes from [d] to [d + 1].
    WORD_TERMS,  # i32: the term id of each word, or -1 for a marker.
    TERM_WORD_OFFSETS,  # u32: term t has TERM_WORDS from [t] to [t + 1].
    TERM_WORDS,  # u32 word ids.
    # Also by `stream_addresses`; 0 if the segment has no such units. Each kind starts with the columns UNIT_OFFSETS on.
    PASSAGE_OFFSETS,
    PASSAGE_DOCS,
    PASSAGE_LENGTHS,
    PASSAGE_TERM_STARTS,
    PASSAGE_POSTINGS,
    PASSAGE_BOUNDS,  # u32 rows: see `passages`.
    PASSAGE_FREQS,  # u32 by term id: the passages and short documents that contain the term.
    NAME_OFFSETS,
    NAME_DOCS,
    NAME_LENGTHS,
    NAME_TERM_STARTS,
    NAME_POSTINGS,
    NAME_PASSAGES,  # i32: the passage id of each name.
    NAME_KINDS,  # u8: 1 for a heading.
    # Filled by `IndexReader.vector_addresses`, and in a separate table by `embedding_addresses`:
    VECTORS,  # i8: one quantized vector for each document and each passage, grouped by IVF cell.
    VECTOR_SCALES,  # f32: the factor of each row's dequantized coordinates.
    ROW_DOC_IDS,  # u16: the local doc id of each row.
    VECTOR_ROWS,  # u32: the row of each vector id. See `SegmentReader.read_vectors`.
    CELL_OFFSETS,  # u32: cell c has the rows from [c] to [c + 1].
    COLUMN_COUNT,
) = range(39)

# The sections of `unit_postings`, relative to PASSAGE_OFFSETS or NAME_OFFSETS.
UNIT_OFFSETS, UNIT_DOCS, UNIT_LENGTHS, UNIT_TERM_STARTS, UNIT_POSTINGS = range(5)
