"""The collocation record that an index stores and returns."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from typing import Any

from ir_engine.util.validation import validate_choice

SCORES = ("llr", "pmi", "count")
UNTAGGED = "untagged"


@dataclass(frozen=True)
class Phrase:
    """A collocation of two or three words, such as "heat shield" or "speed of light".

    Attributes:
        text: The most frequent spelling, in lower case.
        count: The number of occurrences in titles and texts, in any inflection.
        pattern: "A N", "N N" or "N P N" (adjective, noun, preposition), or "untagged" if no tagger was applied.
        llr: Dunning's log-likelihood ratio. A three-word phrase has the lower score of its two splits.
        pmi: The pointwise mutual information in bits, likewise.
        key: The phrase's term hash, which identifies it inside the index.
    """

    text: str
    count: int
    pattern: str
    llr: float
    pmi: float
    key: int = field(repr=False)

    def to_dict(self) -> dict[str, Any]:
        """Return every attribute except `key`."""
        return {name: value for name, value in asdict(self).items() if name != "key"}


def sort_phrases(phrases: Iterable[Phrase], score_name: str = "llr") -> list[Phrase]:
    """Sort by descending `score_name`, one of SCORES. Ties are broken by LLR, then by text."""
    validate_choice("The score to sort phrases by", score_name, SCORES)
    return sorted(phrases, key=lambda phrase: (-getattr(phrase, score_name), -phrase.llr, phrase.text))
