"""Collocation extraction: count n-grams, rank them by LLR, and keep those that are tagged as noun phrases."""

from collections import Counter
from concurrent.futures import wait
from functools import partial

from ir_engine.analysis.analyzer import Analyzer
from ir_engine.store.reader import IndexReader
from ir_engine.terms.candidates import Candidates, find_candidates
from ir_engine.terms.contexts import Context, read_contexts
from ir_engine.terms.examples import Example, find_examples
from ir_engine.terms.phrase import UNTAGGED, Phrase, sort_phrases
from ir_engine.terms.tagger import Tagger, load_tagger
from ir_engine.util.arrays import U64
from ir_engine.util.executor import Executor, run_in_daemon_thread
from ir_engine.util.progress import logger

_TAG_PATTERNS = ("A N", "N N", "N P N")
_MIN_LLR = 6.63  # The chi-squared critical value for p = 0.01.
_MAX_CANDIDATES = 4000
_FULLY_SAMPLED_CANDIDATES = 1000  # Those of lower rank are filtered by one occurrence each.

_MIN_TOKENS_TO_PRELOAD = 500_000  # A corpus this large has candidates, so the tagger loads during the counting.
_PREPOSITIONS = "about against at between by for from in into of on over per through to under with without"


def get_connector_hashes(analyzer: Analyzer) -> U64:
    """Return the term hashes of the connectors: the stopwords that may be the middle word of a phrase."""
    return analyzer.hash_words(_PREPOSITIONS.split() if analyzer.language == "english" else list(analyzer.stopwords))


def find_phrases(reader: IndexReader, executor: Executor) -> list[Phrase]:
    """Return the phrases of the live titles and texts, by descending LLR."""
    connector_hashes = get_connector_hashes(reader.analyzer)
    load = partial(load_tagger, reader.analyzer.language, reader.settings.spacy_model)
    is_large = reader.average_doc_length * reader.doc_count >= _MIN_TOKENS_TO_PRELOAD
    tagger_future = run_in_daemon_thread(load) if is_large else None
    candidates = find_candidates(reader.segments, connector_hashes, executor)
    candidates = candidates.select_rows((candidates.llr >= _MIN_LLR).nonzero()[0][:_MAX_CANDIDATES])
    if not len(candidates.hashes):
        wait([tagger_future] if tagger_future else [])
        return []
    tagger_future = tagger_future or run_in_daemon_thread(load)
    examples = find_examples(reader.segments, candidates.hashes, connector_hashes, executor)
    for example in examples[_FULLY_SAMPLED_CANDIDATES:]:
        del example.occurrences[1:]
    contexts = read_contexts(reader, examples)
    tagger = tagger_future.result()
    if isinstance(tagger, str):
        logger.warning(tagger)
    return sort_phrases(filter_candidates(candidates, examples, contexts, None if isinstance(tagger, str) else tagger))


def filter_candidates(
    candidates: Candidates, examples: list[Example], contexts: list[list[Context]], tagger: Tagger | None
) -> list[Phrase]:
    """Keep the candidates without a number that, in most of their `contexts`, are in no compound and match a pattern.

    `examples` and `contexts` are parallel to `candidates`. Without a `tagger`, patterns are not checked.
    """
    samples = ([context for context in sample if not context.is_compound] for sample in contexts)
    standalone = {
        index: sample
        for index, sample in enumerate(samples)
        if 2 * len(sample) > len(contexts[index]) and not any(map(str.isdigit, examples[index].words))
    }
    # In a script without spaces, a token is a character and has no part of speech.
    taggable = {index: sample for index, sample in standalone.items() if tagger and all(sample[0].has_gaps)}
    token_lists = [context.tokens for sample in taggable.values() for context in sample]
    tags = iter(tagger.tag_texts(token_lists) if tagger else ())
    phrases = []
    for index, sample in standalone.items():
        pattern = UNTAGGED
        if index in taggable:
            patterns = [" ".join(next(tags)[context.start : context.stop]) for context in sample]
            votes = Counter(filter(_TAG_PATTERNS.__contains__, patterns))
            if 2 * votes.total() <= len(contexts[index]):
                continue
            pattern = votes.most_common(1)[0][0]
        words = zip([False, *sample[0].has_gaps], examples[index].words, strict=True)
        text = "".join(" " * has_gap + word for has_gap, word in words)
        scores = float(candidates.llr[index]), float(candidates.pmi[index])
        phrases.append(Phrase(text, int(candidates.counts[index]), pattern, *scores, int(candidates.hashes[index])))
    return phrases
