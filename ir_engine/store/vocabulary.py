"""The shapes of a segment's words, and their surface forms without those that only deleted documents had."""

from dataclasses import replace

import numpy as np

from ir_engine.analysis.data_filter import classify_words
from ir_engine.analysis.token_stream import Vocabulary
from ir_engine.analysis.tokenizer import tokenize_documents
from ir_engine.store.segment_reader import SegmentReader
from ir_engine.util.arrays import I64, U8
from ir_engine.util.cache import cached_on_owner

_SAMPLES_PER_WORD = 5


@cached_on_owner
def get_word_shapes(segment: SegmentReader) -> U8:
    """Return the shape of each word id, for `data_filter.remove_data`."""
    return classify_words(segment.container.read_array("words"), len(segment.terms.word_term_ids), len(segment))


@cached_on_owner
def get_live_surface_forms(segment: SegmentReader) -> dict[int, str]:
    """Return `Vocabulary.surface_forms`. A word of a deleted document takes its form from a sample of live ones."""
    surface_forms: dict[int, str] = segment.container.read_json("spellings", dict[int, str])
    deleted_codes = segment.read_tokens(segment.ref.deleted_doc_ids, body=False, words=False).codes
    word_ids = np.intersect1d(np.fromiter(surface_forms, np.int64), deleted_codes >> 1)
    if not len(word_ids):
        return surface_forms
    documents = segment.read_documents(_sample_documents(segment, word_ids))
    texts = ["\n".join(map(str, [item.title, item.text, *item.extras.values()])) for item in documents]
    sample = tokenize_documents(["", *texts]).vocabulary
    sampled_forms = {sample.words[word_id]: form for word_id, form in sample.surface_forms.items()}
    words = segment.read_vocabulary().words
    for word_id in word_ids.tolist():
        del surface_forms[word_id]
        if words[word_id] in sampled_forms:
            surface_forms[word_id] = sampled_forms[words[word_id]]
    return surface_forms


def read_live_vocabulary(segment: SegmentReader) -> Vocabulary:
    """Return the segment's vocabulary with its live surface forms. The word ids are unchanged."""
    vocabulary = segment.read_vocabulary()
    return replace(vocabulary, surface_forms=get_live_surface_forms(segment)) if segment.ref.deleted else vocabulary


def _sample_documents(segment: SegmentReader, word_ids: I64) -> list[int]:
    """Return the local ids of the live documents with the first `_SAMPLES_PER_WORD` occurrences of each word."""
    tokens = segment.read_tokens(body=False, words=False)
    token_word_ids = tokens.codes >> 1
    positions = np.flatnonzero(np.isin(token_word_ids, word_ids))
    positions = positions[np.argsort(token_word_ids[positions], kind="stable")]
    sorted_word_ids = token_word_ids[positions]
    ranks = np.arange(len(positions)) - sorted_word_ids.searchsorted(sorted_word_ids)
    rows = np.unique(tokens.offsets.searchsorted(positions[ranks < _SAMPLES_PER_WORD], "right") - 1)
    local_doc_ids: list[int] = segment.live_doc_ids[rows].tolist()
    return local_doc_ids
