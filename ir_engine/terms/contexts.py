"""Short windows of stored text around the sampled occurrences of candidates, as input to the tagger."""

import re
from dataclasses import dataclass
from itertools import batched, pairwise

from ir_engine.analysis import tokenizer
from ir_engine.store.reader import IndexReader
from ir_engine.terms.examples import Example

_TOKENS_BEFORE, _TOKENS_AFTER = 2, 1
_MARGIN_CHARACTERS = 40
_DOCUMENTS_PER_BATCH = 256

# Taggers are trained on text in which punctuation and clitics such as "n't" are separate tokens.
_TAGGER_TOKEN = re.compile(r"\w+(?=n['’]t\b)|n['’]t\b|['’]s\b|\w+|\S")
_COMPOUND = re.compile(r"[^\W_][-‐‑/_][^\W_]")


@dataclass(frozen=True)
class Context:
    """One occurrence of a candidate, with the tokens around it.

    Attributes:
        tokens: The tokens, in their original case unless all are upper case.
        start: The index of the candidate's first token.
        stop: The index after its last token.
        has_gaps: For each two adjacent words of the candidate, whether any character separates them.
        is_compound: Whether a hyphen, slash or underscore joins one of its words to another, as in "x-ray tube".
    """

    tokens: list[str]
    start: int
    stop: int
    has_gaps: list[bool]
    is_compound: bool


def read_contexts(reader: IndexReader, examples: list[Example]) -> list[list[Context]]:
    """Return the context of each occurrence of each example. Each document is read once."""
    requests: dict[int, list[tuple[int, int]]] = {}
    for example in examples:
        for doc_id, position in example.occurrences:
            requests.setdefault(doc_id, []).append((position, len(example.words)))
    contexts = {}
    for doc_ids in map(list, batched(sorted(requests), _DOCUMENTS_PER_BATCH, strict=False)):
        for doc_id, document in zip(doc_ids, reader.read_documents(doc_ids), strict=True):
            text = f"{document.content_title} . {document.text}" if document.content_title else document.text
            spans = tokenizer.find_token_spans(text)
            for position, length in requests[doc_id]:
                contexts[doc_id, position, length] = _extract_context(
                    text, spans[position : position + length].tolist()
                )
        for segment, _, _ in reader.group_by_segment(doc_ids):
            segment.container.release_pages()
    return [[contexts[*occurrence, len(example.words)] for occurrence in example.occurrences] for example in examples]


def _extract_context(text: str, spans: list[list[int]]) -> Context:
    start, stop = spans[0][0], spans[-1][1]
    before = _TAGGER_TOKEN.findall(text, max(0, start - _MARGIN_CHARACTERS), start)[-_TOKENS_BEFORE:]
    after = _TAGGER_TOKEN.findall(text, stop, stop + _MARGIN_CHARACTERS)[:_TOKENS_AFTER]
    tokens = [*before, *(text[word_start:word_stop] for word_start, word_stop in spans), *after]
    if "".join(tokens).isupper():  # In upper case, every word would be tagged as a proper noun.
        tokens = [token.lower() for token in tokens]
    has_gaps = [left[1] < right[0] for left, right in pairwise(spans)]
    is_compound = bool(_COMPOUND.search(text, max(0, start - 2), stop + 2))
    return Context(tokens, len(before), len(before) + len(spans), has_gaps, is_compound)
