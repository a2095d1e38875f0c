"""Repairing the words that PDFium splits or merges: overprinted accents, letter spacing and superscripts.

A regular expression or a call per line selects the candidates, so that most characters are never measured.
"""

import re
import unicodedata
from itertools import pairwise
from statistics import median

from ir_engine.sources.formats.pdf_page import Line, TextLayer

_COMBINING_BY_ACCENT = {
    **{
        accent: unicodedata.normalize("NFKD", accent)[1]
        for accent in "\xa8\xaf\xb4\xb8\u02d8\u02d9\u02da\u02db\u02dc\u02dd"
    },
    **{"`": "\u0300", "^": "\u0302", "\u02c6": "\u0302", "~": "\u0303", "\u02c7": "\u030c", "\u02c9": "\u0304"},
}
_ACCENT = re.compile(f"[{re.escape(''.join(_COMBINING_BY_ACCENT))}]")
_DOTTED_BY_DOTLESS = {"\u0131": "i", "\u0237": "j"}
_LETTER_CENTRE_EM = 0.22  # A height above the baseline that every letter covers and no accent does.
_MAX_KERNING_EM = 0.15  # A gap that exceeds the letter spacing by more than this separates words.
_MIN_WORD_SPACE_EM, _MAX_LETTER_SPACING_EM = 0.21, 0.6
_MIN_WIDELY_SPACED_LETTERS = 5
_SPACED_RUN = re.compile(r"(?<!\w)\w(?: \w\b){2,}")
_SPACE = re.compile(r"(?<=\S) (?=\S)")
_WORD = re.compile(r"\S{2,}")
_MAX_SUPERSCRIPT_SIZE_RATIO, _MIN_SUPERSCRIPT_RISE_EM = 0.9, 0.2
_MIN_RUN_OFFSET_RATIO = 0.24  # Relative to the line height. A descender stays below it.
# Superscripts that belong to their word: ordinals, and powers of units and variables. "^" marks the boundary.
_ATTACHED_SUPERSCRIPT = re.compile(
    r"(?:\d\^(?:st|nd|rd|th|er|re|e|ème|o)|\b[IVX]+\^(?:er|e|ème)|(?<![^\W\d])(?:[^\W\d]|[cdkm]m|ft)\^\w+)\b"
)
_MAX_SUPERSCRIPT_CONTEXT = 8


def repair_words(layer: TextLayer, lines: list[Line]) -> None:
    """Add the edits to `layer` that make its words those which the page displays."""
    for line in lines:
        end = line.start + len(line.text)
        if _SPACED_RUN.search(line.text):
            _join_spaced_letters(layer, line.start, end)
        bottoms = layer.list_run_bottoms(line.start, end)
        if bottoms and any(abs(a - b) > _MIN_RUN_OFFSET_RATIO * line.height for a, b in pairwise(bottoms)):
            for word in _WORD.finditer(layer.text, line.start, end):
                _detach_superscripts(layer, *word.span())
    for match in _ACCENT.finditer(layer.text):
        _compose_accent(layer, match.start())


def _measure_gap(layer: TextLayer, left_index: int, right_index: int) -> float:
    """Return the horizontal distance between two characters, in em."""
    gap = layer.get_box(right_index).left - layer.get_box(left_index).right
    return gap / (layer.get_font_size(left_index) or 1.0)


def _compose_accent(layer: TextLayer, index: int) -> None:
    """Merge the spacing accent at `index` into the letter over which it is drawn, if there is one."""
    base_index = layer.find_overprinted_character(index, _LETTER_CENTRE_EM)
    if base_index is None or not layer.text[base_index].isalpha() or layer.text[base_index] in _COMBINING_BY_ACCENT:
        return
    base = layer.get_character(base_index)
    accented = _DOTTED_BY_DOTLESS.get(base[:1], base[:1]) + _COMBINING_BY_ACCENT[layer.text[index]] + base[1:]
    layer.edits[base_index], layer.edits[index] = unicodedata.normalize("NFC", accented), ""
    # PDFium infers spaces from the jumps to and from the accent. One stays if its neighbours are a word space apart.
    spaces = [
        neighbour for neighbour in (index - 1, index + 1) if neighbour >= 0 and layer.is_generated_space(neighbour)
    ]
    before, after = min([index, *spaces]) - 1, max([index, *spaces]) + 1
    if spaces and before >= 0 and after < len(layer.text):
        is_word_boundary = abs(_measure_gap(layer, before, after)) > _MAX_KERNING_EM
        layer.edits.update(dict.fromkeys(spaces[is_word_boundary:], ""))


def _join_spaced_letters(layer: TextLayer, start: int, end: int) -> None:
    """Delete the spaces in the line `text[start:end]` that PDFium inferred from letter spacing."""
    spaces = [match.start() for match in _SPACE.finditer(layer.text, start, end)]
    gaps = {index: _measure_gap(layer, index - 1, index + 1) for index in spaces if layer.is_generated_space(index)}
    has_narrow_spacing = False
    for run in _SPACED_RUN.finditer(layer.text, start, end):
        inner_spaces = [index for index in range(run.start() + 1, run.end(), 2) if index in gaps]
        if len(inner_spaces) < 2:
            continue
        spacing = median(gaps[index] for index in inner_spaces)
        max_gap = spacing + _MAX_KERNING_EM
        if 0 < spacing < _MIN_WORD_SPACE_EM:
            has_narrow_spacing = True
        else:
            # Wide letter spacing resembles a list of symbols or a table row, so it needs more evidence.
            letters = [character for character in run[0] if character.isalpha()]
            is_word = (
                len(letters) >= _MIN_WIDELY_SPACED_LETTERS and len(set(letters)) > 2 and letters != sorted(letters)
            )
            is_delimited = all(gaps.get(index, max_gap) >= max_gap for index in (run.start() - 1, run.end()))
            if not (0 < spacing < _MAX_LETTER_SPACING_EM and is_word and is_delimited):
                continue
        layer.edits.update((index, "") for index in inner_spaces if gaps[index] < max_gap)
    if has_narrow_spacing:  # Kerned pairs and punctuation interrupt the runs.
        layer.edits.update((index, "") for index, gap in gaps.items() if 0 < gap < _MIN_WORD_SPACE_EM)


def _detach_superscripts(layer: TextLayer, start: int, end: int) -> None:
    """Insert a space between the word `text[start:end]` and each footnote mark in it."""
    text = layer.text
    baselines = [layer.get_baseline(index) for index in range(start, end)]
    for index, (left_baseline, right_baseline) in enumerate(pairwise(baselines), start + 1):
        if left_baseline == right_baseline:
            continue
        is_suffix = right_baseline < left_baseline
        mark_index, base_index = (index, index - 1) if is_suffix else (index - 1, index)
        font_size = layer.get_font_size(base_index)
        if (
            abs(left_baseline - right_baseline) < _MIN_SUPERSCRIPT_RISE_EM * font_size
            or layer.get_font_size(mark_index) > _MAX_SUPERSCRIPT_SIZE_RATIO * font_size
        ):
            continue
        if is_suffix:
            before = text[max(start, index - _MAX_SUPERSCRIPT_CONTEXT) : index]
            context = f"{before}^{text[index : min(end, index + _MAX_SUPERSCRIPT_CONTEXT)]}"
            is_detached = text[index].isalnum() and not _ATTACHED_SUPERSCRIPT.search(context)
        else:  # A mark that starts the word, as in the footnote itself.
            is_detached = text[index].isalnum() and left_baseline == baselines[0]
        if is_detached:
            layer.edits[index - 1] = layer.get_character(index - 1) + " "
