"""Language identification by stopword frequency."""

from collections import Counter
from collections.abc import Iterable

import regex

from ir_engine.analysis.languages import DEFAULT_LANGUAGE, list_languages, load_stopwords

# A single ASCII letter is mostly a variable, an option or a placeholder such as %s, and some lists have all of them.
_WORD = regex.compile(r"[\p{L}\p{M}]{2,}|(?![a-z])\p{L}")
# Prose has 25% to 60% stopwords. Code and lists of names match a few short stopwords of many languages by chance.
_MIN_STOPWORD_RATIO = 0.15
_MIN_DISTINCT_STOPWORDS = 8
_MIN_RATIO_TO_DEFAULT = 2
# Terse text in a language that uses suffixes for function words has fewer. It needs many more distinct stopwords than
# any other language has.
_MIN_TERSE_STOPWORD_RATIO, _MIN_TERSE_DISTINCT_STOPWORDS, _MIN_RATIO_TO_RUNNER_UP = 0.08, 20, 3


def detect_language(texts: Iterable[str]) -> str:
    """Return the language whose stopwords cover most of `texts`, or DEFAULT_LANGUAGE without clear evidence."""
    counts = Counter(_WORD.findall(" ".join(texts).lower()))
    default_stopwords = frozenset(load_stopwords(DEFAULT_LANGUAGE))
    default_count = sum(counts[word] for word in default_stopwords)
    if default_count * (1 + _MIN_RATIO_TO_DEFAULT) > counts.total():  # No other list needs loading.
        return DEFAULT_LANGUAGE
    matches = {language: counts.keys() & load_stopwords(language) for language in list_languages()}
    match_counts = {language: sum(counts[word] for word in words) for language, words in matches.items()}
    best = max(match_counts, key=match_counts.__getitem__)
    runner_up_count = max(len(words) for language, words in matches.items() if language != best)
    is_distinctive = len(matches[best]) >= max(_MIN_TERSE_DISTINCT_STOPWORDS, _MIN_RATIO_TO_RUNNER_UP * runner_up_count)
    min_ratio = _MIN_TERSE_STOPWORD_RATIO if is_distinctive else _MIN_STOPWORD_RATIO
    min_count = max(min_ratio * counts.total(), _MIN_RATIO_TO_DEFAULT * default_count)
    is_clear = match_counts[best] >= min_count and len(matches[best] - default_stopwords) >= _MIN_DISTINCT_STOPWORDS
    return best if is_clear else DEFAULT_LANGUAGE
