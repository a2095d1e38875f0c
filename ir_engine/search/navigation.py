"""What a search interface shows around the hits: facets, and the copies and phrases of a document."""

import numpy as np

from ir_engine.dedup.collapse import collapse_duplicates
from ir_engine.document.file_metadata import MODIFIED_FIELD
from ir_engine.lsa.model import compute_document_rows, get_model, get_phrases
from ir_engine.search.field_values import get_field_values
from ir_engine.search.fields import get_sortable_field
from ir_engine.search.matching.prepared_query import prepare_query
from ir_engine.search.results import Results
from ir_engine.search.searcher import search
from ir_engine.store.reader import IndexReader
from ir_engine.terms.phrase import Phrase
from ir_engine.util.arrays import I64, U64
from ir_engine.util.cache import cached_on_owner

type Filters = dict[str, list[str]]  # The accepted values of each field.

_MAX_CANDIDATE_FIELDS = 40
_MAX_FACET_FIELDS, _MAX_RANGE_FIELDS = 6, 4
_INSPECTED_VALUE_COUNT = 30  # A field is judged by this many of its most frequent values.
_MAX_FACET_VALUE_LENGTH = 80
_MAX_COPY_CANDIDATES = 100
_QUERY_TITLE_LENGTH, _QUERY_TEXT_LENGTH = 500, 1500  # The prefixes of a document that retrieve its copies.


def _search_keywords(reader: IndexReader, text: str, k: int, syntax: bool | None) -> Results:
    return search(reader, text, k, "keyword", 0, None, False, syntax)


@cached_on_owner
def select_facet_fields(reader: IndexReader) -> tuple[str, ...]:
    """Return the fields with short, repeated values, by descending document coverage and then by fewer values."""
    all_documents = _search_keywords(reader, "*", 0, None)
    sort_keys = {}
    for field in list(reader.fields)[:_MAX_CANDIDATE_FIELDS]:
        if field == MODIFIED_FIELD and reader.has_file_metadata:  # Its values repeat only by coincidence.
            continue
        counts = all_documents.facets(field, _INSPECTED_VALUE_COUNT)
        is_short = all(len(str(value)) <= _MAX_FACET_VALUE_LENGTH for value in counts)
        if len(counts) > 1 and max(counts.values()) > 1 and is_short:
            sort_keys[field] = (-sum(counts.values()), len(counts))
    return tuple(sorted(sort_keys, key=sort_keys.__getitem__)[:_MAX_FACET_FIELDS])


@cached_on_owner
def select_range_fields(reader: IndexReader) -> tuple[str, ...]:
    """Return the number and date fields with several values: dates first, then by fewer values, so ids come last."""
    sort_keys = {}
    for name in list(reader.fields)[:_MAX_CANDIDATE_FIELDS]:
        field = get_sortable_field(reader, name)
        if field.is_numeric and (value_count := len(get_field_values(reader, field).sorted_values)) > 1:
            sort_keys[name] = (field.kind != "date", value_count)
    return tuple(sorted(sort_keys, key=sort_keys.__getitem__)[:_MAX_RANGE_FIELDS])


def match_documents(reader: IndexReader, text: str, syntax: bool | None, filters: Filters, subset: I64 | None) -> U64:
    """Return the bitset of keyword matches. A blank `text` matches every document that passes the filters."""
    text, syntax = (text, syntax) if text.strip() else ("*", True)
    return prepare_query(reader, text, syntax, filters, subset).keyword_matches


def find_document_copies(reader: IndexReader, external_id: str) -> list[str]:
    """Return the external ids of a document's duplicates among the top hits for its first words."""
    doc_id = reader.find_doc_id(external_id)
    document = reader.read_document(doc_id)
    text = f"{document.content_title[:_QUERY_TITLE_LENGTH]} {document.text[:_QUERY_TEXT_LENGTH]}"
    candidates = _search_keywords(reader, text, _MAX_COPY_CANDIDATES + 1, False).doc_ids
    doc_ids = np.concatenate([[doc_id], candidates[candidates != doc_id]])
    _, copy_positions = collapse_duplicates(reader, doc_ids)[0]
    return reader.read_external_ids(doc_ids[copy_positions])


def find_document_phrases(reader: IndexReader, external_id: str) -> list[Phrase]:
    """Return the collocations in a document's TF-IDF row, best first."""
    columns = compute_document_rows(reader, [reader.find_doc_id(external_id)]).columns
    term_hashes = set(get_model(reader).vectorizer.term_hashes[columns].tolist())
    return [phrase for phrase in get_phrases(reader) if phrase.key in term_hashes]
