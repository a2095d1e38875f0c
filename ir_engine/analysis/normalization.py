"""Unicode normalization: case folding and accent removal."""

import re
import unicodedata
from collections.abc import Callable

from ir_engine.analysis.scanner import APOSTROPHE_LETTERS, INVISIBLE

# Accents on Latin and Greek letters, and the optional vowel points and hamza of Hebrew and Arabic.
_ACCENTS = re.compile(
    "[\u0300-\u036f\u0591-\u05c7\u0640\u064b-\u0655\u0670]"  # A leading character class is fast to scan for.
    "(?:(?<=[ -\u03ff\u1e00-\u1fff][\u0300-\u036f])[\u0300-\u036f]*|(?<=\u0435\u0308)|(?<![\u0302-\u036f]))"
)
_IGNORABLE = re.compile(f"[{INVISIBLE}\ufe00-\ufe0f]")
# Characters that readers take as the same, although Unicode has no decomposition for them.
_EQUIVALENTS = {
    **dict(zip("łøđðħıŧ", "loddhit", strict=True)),
    "æ": "ae",
    "œ": "oe",
    "þ": "th",
    **dict.fromkeys(APOSTROPHE_LETTERS + "\u2018\u2019", "'"),
    "\u0671": "\u0627",  # Alef wasla.
    **dict.fromkeys("\u0649\u06cc", "\u064a"),  # Alef maksura and Persian yeh.
    **dict.fromkeys("\u06a9\u06aa", "\u0643"),  # Persian and swash kaf.
    **dict.fromkeys("\u0629\u06c1\u06d5", "\u0647"),  # Teh marbuta, and the Urdu and Persian forms of heh.
}
_VARIANT = re.compile(rf"[\d{''.join(_EQUIVALENTS)}](?<![0-9])")


def to_surface_form(word: str) -> str:
    """Return the display form of `word`: in lower case, with its accents."""
    return unicodedata.normalize("NFKC", _IGNORABLE.sub("", word)).replace("İ", "i").lower()


def normalize_text(text: str) -> str:
    """Return the form in which `text` is matched: case-folded, without accents, and with ASCII digits."""
    if text.isascii():
        return text.lower()
    decomposed = unicodedata.normalize("NFKD", to_surface_form(text).casefold())
    return _VARIANT.sub(
        lambda match: _EQUIVALENTS.get(match[0]) or str(int(match[0])),
        unicodedata.normalize("NFC", _ACCENTS.sub("", decomposed)),
    )


def apply_to_words(transform: Callable[[str], str], words: list[str]) -> list[str]:
    """Apply `normalize_text` or `to_surface_form` to all `words` in one call, which is several times faster."""
    return transform("\n".join(words)).split("\n") if words else []
