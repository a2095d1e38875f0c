"""Small edits that change what a text states: a replaced number or sign, or a negation."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable
from itertools import pairwise

import numpy as np

from ir_engine.analysis.normalization import normalize_text

# A token is part of the shared wording if a trigram within this distance of it occurs in both texts.
_CONTEXT_WORDS = 5
_CONTEXT_CHARACTERS = 200

_SIGNS = r"-+*/=<>%&|^$€£¥₹°±×÷\u2190-\u2bff\U0001f000-\U0001faff"
_IDEOGRAPHS = r"\u3040-\u30ff\u4e00-\u9fff"
_TOKEN = re.compile(
    rf"[^\W\d_{_IDEOGRAPHS}]+|ない|ません|[{_IDEOGRAPHS}]"
    rf"|(?:(?<![\w.)%-])-)?(?:(?<![\w.])\.)?\d+(?:[.,:]\d+)*"  # A number, with its minus.
    rf"|(?<![\w!])!(?=[\w(])"  # The negation operator of programming languages.
    rf"|(?:!(?==)|[{_SIGNS}])+"
)
_INLINE_TAG = re.compile(r"</?(?:sup|sub|inf|i|b|u|em|strong|span)>", re.IGNORECASE)
# _DASHES and _CONTRACTION start with a literal, not a lookbehind, so that `re` can skip to its occurrences.
_DASHES = re.compile(r"--(?:(?<= --)-*(?= )|(?<=\w--)-*(?=\w))")  # A typed dash, not a decrement or an option.
_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}(?:,\d{3})+(?:\.\d+)?")
_CONTRACTION = re.compile(r"n(?:['’]t|(?<=\bcann)ot)\b")  # The end of "isn't" or "cannot".
_EQUIVALENT_SIGNS = {"−": "-", "–": "-", "‐": "-", "≤": "<=", "≥": ">=", "≠": "!=", "±": "+/-", "×": "*", "÷": "/"}
_EQUIVALENT_SIGN = re.compile("|".join(_EQUIVALENT_SIGNS))

_NEGATION_WORDS = """
    ! no not never none nor neither nothing nobody nowhere without non
    nicht kein keine keinen keiner keinem keines nie niemals ohne ne pas jamais aucun aucune sans nunca ningún ninguna
    não nenhum mai senza nessun niet geen nooit zonder ikke inte ej ei nem değil tidak δεν не нет ни без لا ليس لم לא
    नहीं không 不 没 沒 无 無 未 非 ない ません
"""
NEGATIONS = frozenset(map(normalize_text, _NEGATION_WORDS.split()))
_NEGATING_PREFIXES = ("un", "in", "im", "il", "ir", "dis", "non", "ab", "a", "не")
_MIN_NEGATABLE_LENGTH = 4

_NUMBER_SEQUENCES = (
    "one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen seventeen "
    "eighteen nineteen twenty",
    "first second third fourth fifth sixth seventh eighth ninth tenth",
    "i ii iii iv v vi vii viii ix",
    "january february march april may june july august september october november december",
    "jan feb mar apr may jun jul aug sep oct nov dec",
    "monday tuesday wednesday thursday friday saturday sunday",
    "一 二 三 四 五 六 七 八 九 十",
)
_LARGER_NUMBERS = "thirty forty fifty sixty seventy eighty ninety hundred thousand million billion trillion 百 千 万 亿"
# Words that spell a number or a date, with the value that they are compared by.
_NUMBER_WORDS = {
    "zero": "0",
    **{word: word for word in _LARGER_NUMBERS.split()},
    **{word: str(value) for sequence in _NUMBER_SEQUENCES for value, word in enumerate(sequence.split(), 1)},
}
_SIGNIFICANT_WORDS = NEGATIONS.union(_NUMBER_WORDS)

Edit = tuple[str, str]  # The tokens of the first text, and what replaces them in the second.


def tokenize_with_signs(text: str) -> list[str]:
    """Return the normalized words, numbers and signs of `text`. Other punctuation is dropped."""
    text = _DASHES.sub("-", _INLINE_TAG.sub(" ", text))
    if not text.isascii():
        text = _EQUIVALENT_SIGN.sub(lambda sign: _EQUIVALENT_SIGNS[sign[0]], unicodedata.normalize("NFKC", text))
    return _TOKEN.findall(_CONTRACTION.sub(" not", normalize_text(text)))


def is_subsequence[Item](shorter: Iterable[Item], longer: Iterable[Item]) -> bool:
    remaining = iter(longer)
    return all(item in remaining for item in shorter)


def find_text_conflicts(first_text: str, second_text: str, *, ordered: bool = True) -> dict[str, Edit]:
    """Return the first edit of each kind ("number", "sign", "negation") between two similar texts, in linear time.

    An inserted passage is no conflict, whatever it contains. Without `ordered`, numbers may change their order.
    """
    first, second = map(tokenize_with_signs, _trim_common_ends(first_text, second_text))
    edits = {"negation": _find_negating_prefix(first, second)}
    if _list_significant_tokens(first) != _list_significant_tokens(second):  # False for most near copies.
        shared = _select_shared_context(first, second), _select_shared_context(second, first)
        edits = {
            "number": _find_replaced_number(first, second, ordered) or _find_replaced_number(*shared, ordered),
            "sign": _find_replaced_sign(first, second) or _find_added_minus(first, second),
            "negation": _find_negation(*shared) or edits["negation"],
        }
    return {kind: edit for kind, edit in edits.items() if edit}


def _list_significant_tokens(tokens: list[str]) -> list[str]:
    """Return the numbers and signs, and each negation with the token after it."""
    return [
        token
        for previous, token in pairwise(["", *tokens])
        if not token.isalpha() or token in _SIGNIFICANT_WORDS or previous in NEGATIONS
    ]


def _trim_common_ends(first: str, second: str) -> tuple[str, str]:
    """Drop the prefix and suffix that both texts have, except for _CONTEXT_CHARACTERS of each."""
    length = min(len(first), len(second))
    if length < 4 * _CONTEXT_CHARACTERS:
        return first, second
    first_chars, second_chars = (
        np.frombuffer(text.encode("utf-32-le", "replace"), np.uint32) for text in (first, second)
    )
    prefix = int(np.append(first_chars[:length] != second_chars[:length], True).argmax())
    suffix = int(
        np.append(first_chars[::-1][: length - prefix] != second_chars[::-1][: length - prefix], True).argmax()
    )
    start, margin = max(0, prefix - _CONTEXT_CHARACTERS), max(0, suffix - _CONTEXT_CHARACTERS)
    return first[start : len(first) - margin], second[start : len(second) - margin]


def _select_shared_context(tokens: list[str], other: list[str]) -> list[str]:
    """Return the tokens that are in or near a trigram which `other` has too."""
    if len(tokens) <= 3 * _CONTEXT_WORDS:
        return tokens
    other_trigrams = set(zip(other, other[1:], other[2:], strict=False))
    is_shared = list(map(other_trigrams.__contains__, zip(tokens, tokens[1:], tokens[2:], strict=False)))
    is_near = np.convolve(is_shared, np.ones(2 * _CONTEXT_WORDS - 1))[_CONTEXT_WORDS - 2 :]
    return [token for token, count in zip(tokens, is_near.tolist(), strict=False) if count]


def _list_numbers(tokens: list[str]) -> list[tuple[str, str]]:
    """Return the value and the spelling of each number."""
    return [
        (
            _NUMBER_WORDS.get(token) or (token.replace(",", "") if _THOUSANDS.fullmatch(token) else token).lstrip("-"),
            token,
        )
        for token in tokens
        if token[-1].isdigit() or token in _NUMBER_WORDS
    ]


def _find_replaced_number(first: list[str], second: list[str], ordered: bool) -> Edit | None:
    first_numbers, second_numbers = (
        numbers if ordered else sorted(numbers) for numbers in map(_list_numbers, (first, second))
    )
    shorter, longer = sorted(([value for value, _ in numbers] for numbers in (first_numbers, second_numbers)), key=len)
    if is_subsequence(shorter, longer):
        return None
    return next((a[1], b[1]) for a, b in zip(first_numbers, second_numbers, strict=False) if a[0] != b[0])


def _list_signs(tokens: list[str]) -> dict[tuple[str, str], list[str]]:
    """Return the signs by the two words around them."""
    signs: dict[tuple[str, str], list[str]] = defaultdict(list)
    previous, run = "", ""
    for token in [*tokens, "end"]:
        if not token[-1].isalnum():
            run += token
            continue
        if token[0] == "-":  # In `12 -7`, the minus may as well be an operator.
            run, token = run + "-", token[1:]
        if run:
            signs[previous, token].append(run)
        previous, run = token, ""
    return signs


def _find_replaced_sign(first: list[str], second: list[str]) -> Edit | None:
    second_signs = _list_signs(second)
    for context, first_run in _list_signs(first).items():
        second_run = second_signs.get(context, [])
        if not is_subsequence(*sorted((first_run, second_run), key=len)):
            return next((a, b) for a, b in zip(first_run, second_run, strict=False) if a != b)
    return None


def _find_added_minus(first: list[str], second: list[str]) -> Edit | None:
    """Find a number that is negative in one text and has no sign in the other. `10 - 5` is `10 -5`."""
    first_bigrams, second_bigrams = Counter(pairwise(["", *first])), Counter(pairwise(["", *second]))
    removed, added = first_bigrams - second_bigrams, second_bigrams - first_bigrams
    for previous, token in removed:
        opposite = token[1:] if token[0] == "-" else f"-{token}"
        if token[-1].isdigit() and (previous, opposite) in added:
            return token, opposite
    return None


def _count_negations(tokens: list[str]) -> Counter[str]:
    """Count each negation with the word after it, so that a moved negation shows too."""
    words = [token for token in tokens if token[-1].isalnum() or token == "!"]
    return Counter(f"{word} {following}".strip() for word, following in pairwise([*words, ""]) if word in NEGATIONS)


def _find_negation(first: list[str], second: list[str]) -> Edit | None:
    first_counts, second_counts = _count_negations(first), _count_negations(second)
    removed, added = first_counts - second_counts, second_counts - first_counts
    return (next(iter(removed), ""), next(iter(added), "")) if removed or added else None


def _find_negating_prefix(first: list[str], second: list[str]) -> Edit | None:
    """Find a word such as `safe` that was replaced by `unsafe`, or the reverse."""
    first_counts, second_counts = Counter(first), Counter(second)
    changed = {word for word, _ in first_counts.items() ^ second_counts.items()}
    surplus = {word: first_counts.get(word, 0) - second_counts.get(word, 0) for word in changed}
    for word in sorted(word for word in changed if len(word) >= _MIN_NEGATABLE_LENGTH):
        for prefix in _NEGATING_PREFIXES:
            if (negated := prefix + word) in surplus and surplus[word] * surplus[negated] < 0:
                return (word, negated) if surplus[word] > 0 else (negated, word)
    return None
