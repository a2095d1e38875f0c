"""The languages that have a Snowball stemmer, and their stopwords."""

import runpy
from importlib.util import find_spec
from pathlib import Path

import Stemmer

from ir_engine.errors import UsageError

NO_LANGUAGE = "none"
AUTO_LANGUAGE = "auto"  # A build replaces it with the language of its documents.
DEFAULT_LANGUAGE = "english"

LANGUAGE_CODES = {
    "arabic": "ar", "armenian": "hy", "basque": "eu", "catalan": "ca", "czech": "cs", "danish": "da",
    "dutch": "nl", "english": "en", "estonian": "et", "finnish": "fi", "french": "fr", "german": "de",
    "greek": "el", "hindi": "hi", "hungarian": "hu", "indonesian": "id", "irish": "ga", "italian": "it",
    "lithuanian": "lt", "nepali": "ne", "norwegian": "nb", "persian": "fa", "polish": "pl", "portuguese": "pt",
    "romanian": "ro", "russian": "ru", "serbian": "sr", "spanish": "es", "swedish": "sv", "tamil": "ta",
    "turkish": "tr",
}  # fmt: skip

# spaCy's English list contains words that people search for, such as "call", "empty", "name" and "top".
_ENGLISH_STOPWORDS = """
a about above across after again against all almost along already also although always am among an and another
any anyone anything are aren around as at be because been before being below beside besides between both but by
can cannot could couldn did didn do does doesn doing don during each either else etc even ever every for from
further had hadn has hasn have haven having he hence her here hers herself him himself his how however i if in
into is isn it its itself just ll may me might more most much must my myself neither no nor not of off often on
once only onto or other others otherwise our ours ourselves out over own per please quite rather re s same shall
she should shouldn since so some someone something such t than that the their theirs them themselves then there
thereby therefore these they this those though through throughout thus to too toward towards under unless until
up upon us ve very via was wasn we were weren what whatever when whenever where whereas whether which while who
whom whose why will with within without would wouldn yet you your yours yourself
"""


def list_languages() -> list[str]:
    return [name for name in LANGUAGE_CODES if name in Stemmer.algorithms()]


def resolve_language(language: str) -> str:
    """Return the full name of a `language` that is given by name or by its two-letter code, in any letter case."""
    supported = list_languages()
    for name in (*supported, NO_LANGUAGE, AUTO_LANGUAGE):
        if str(language).strip().lower() in (name, LANGUAGE_CODES.get(name)):
            return name
    raise UsageError(
        f"There is no stemmer for the language {language!r}. "
        f"Choose one of {', '.join(supported)}, or {NO_LANGUAGE!r} to leave words unstemmed."
    )


def load_stopwords(language: str) -> list[str]:
    """Return the stopwords of `language`, not yet normalized."""
    if language == NO_LANGUAGE:
        return []
    if language == AUTO_LANGUAGE:
        raise UsageError(f"language {AUTO_LANGUAGE!r} applies only to building an index. Name a language.")
    if language == "english":
        return _ENGLISH_STOPWORDS.split()
    spacy = find_spec("spacy")
    assert spacy and spacy.origin
    # Run only this file, since importing spaCy takes longer than most builds.
    path = Path(spacy.origin).parent / "lang" / LANGUAGE_CODES[language] / "stop_words.py"
    return sorted(runpy.run_path(str(path))["STOP_WORDS"])
