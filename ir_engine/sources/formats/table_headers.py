"""Finding the header of a table: each cell of a candidate row is compared with the values in its column."""

import re
from collections import Counter
from dataclasses import dataclass
from typing import Any, NamedTuple

from ir_engine.document.field_mapping import FieldOptions
from ir_engine.document.values import is_missing, is_number_or_date
from ir_engine.sources.field_detection import find_field_name, has_known_column

MAX_HEADER_ROW = 30
MAX_NAME_LENGTH = 150
_COMPARED_ROWS = 100
_MIN_ROWS_FOR_RARITY = 10
_MIN_SENTENCE_WORDS = 4
# The scores of a cell that is very likely a column name, that the user named, and that is too long to be a name.
_STRONG_SCORE, _CHOSEN_SCORE, _TOO_LONG_SCORE = 2, 100, -10
_WORD, _PHRASE, _SENTENCE = range(3)  # The length classes of a cell.
_PERIOD = re.compile(r"(19|20)\d\d([-/].*)?")
_NAME_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[^\W\d_]+")
_COMMON_NAME_WORDS = """
    account address age amount answer author body brand caption category city class code color column comment company
    content country currency customer date definition department description detail doi email feedback field file genre
    group id index input item journal key keyword kind label language link location meaning message name note number
    output owner path phone place price product publisher quantity query question quote rating reason region remark
    role score sender sentence sentiment source speaker state status subject summary tag target team term text time
    title topic translation tweet type url user username utterance value word year
"""
_COMMON_NAMES = frozenset(_COMMON_NAME_WORDS.split())
_QUALIFIERS = frozenset({"first", "last", "full", "short", "long", "job", "original", "of"})


@dataclass(frozen=True)
class Header:
    """The header row of a table.

    Attributes:
        index: Its index in the rows that were searched.
        is_certain: False if the row could also be data.
    """

    index: int
    is_certain: bool


class _Shape(NamedTuple):
    letter_case: str
    length_class: int
    has_digit: bool
    is_address: bool  # A mail address or a URL.


def find_header(rows: list[list[Any]], field_options: FieldOptions) -> Header | None:
    """Return the header among a table's first non-empty rows; None if no row is more like names than like data."""
    table = [[str(cell).strip() for cell in cells] for cells in rows[: MAX_HEADER_ROW + _COMPARED_ROWS]]
    width_counts = Counter(sum(map(bool, cells)) for cells in table[1:] or table)
    usual_width = max(width_counts, key=lambda count: (width_counts[count], count))
    best, best_rank, follows_full_row = None, (0, 0), False
    for index, cells in enumerate(table[:MAX_HEADER_ROW]):
        cell_by_position = {position: cell for position, cell in enumerate(cells) if cell}
        width = len(cell_by_position) + (not cells[0])  # The index column of a data frame has no name.
        if 2 * width <= usual_width or (len(cell_by_position) == 1 < usual_width and cells[0]):
            continue
        if best and cells == table[best.index]:
            break  # A repeated header.
        body = [other for other in table[index + 1 : index + 1 + _COMPARED_ROWS] if other != cells]
        column_values = {
            position: [row[position] for row in body if position < len(row) and not is_missing(row[position])]
            for position in cell_by_position
        }
        scores = [
            _score_cell(cell, column_values[position], field_options) for position, cell in cell_by_position.items()
        ]
        strong_count = sum(score >= _STRONG_SCORE for score in scores)
        is_all_questions = len(cell_by_position) > 1 and all(
            cell.endswith("?") and not any(value.endswith("?") for value in column_values[position])
            for position, cell in cell_by_position.items()
        )
        rank = (len(cell_by_position) if is_all_questions else sum(scores), len(cell_by_position))
        # After a full row, which may be data or the real header, weak evidence is not enough.
        is_eligible = not follows_full_row or (min(scores) >= 0 and strong_count + sum(map(bool, scores)) > len(scores))
        if rank[0] > 0 and rank >= best_rank and is_eligible:
            best, best_rank = Header(index, strong_count > 0), rank
        elif width >= usual_width and all(
            _fits_column(cell, column_values[position]) for position, cell in cell_by_position.items()
        ):
            break  # The data has started.
        follows_full_row |= width >= usual_width
    return best


def _score_cell(cell: str, values: list[str], field_options: FieldOptions) -> int:
    """Return the evidence that `cell` names the column of `values` (positive) or is one of them (negative)."""
    if find_field_name([cell], *field_options.chosen_names):
        return _CHOSEN_SCORE
    if len(cell) > MAX_NAME_LENGTH:
        return _TOO_LONG_SCORE
    if is_missing(cell):
        return -1
    if _is_numeric([cell]):
        if _PERIOD.fullmatch(cell) and values and not any(map(_PERIOD.fullmatch, values)):
            return 1  # Years and months are the names of columns of other numbers.
        return -_STRONG_SCORE
    if _is_numeric(values):
        return _STRONG_SCORE
    is_name = _is_common_name(cell)
    if cell in values:
        return 0 if is_name else -_STRONG_SCORE
    shape, shapes = _get_shape(cell), list(map(_get_shape, values))
    # "Great phone" also ends in a common word, but has the shape of the column's values.
    if is_name and not (shape.length_class > _WORD and shape in shapes and not _is_common_phrase(cell)):
        if values and 2 * sum(map(_is_common_name, values)) > len(values):
            return 0  # A column of labels such as "question" and "answer".
        return 1 if 2 * shapes.count(shape) > len(shapes) else _STRONG_SCORE + 1
    if shape.is_address or (cell.endswith((".", "!")) and shape.length_class > _WORD):
        return -_STRONG_SCORE
    if not values:
        return 0
    if shape.length_class == _SENTENCE:
        return -_STRONG_SCORE if any(other.length_class > _WORD for other in shapes) else 0
    if shape.length_class > _WORD and shape in shapes:
        return -1
    if len(values) >= _MIN_ROWS_FOR_RARITY:
        singleton_count = sum(count == 1 for count in Counter(values).values())
        if shape not in shapes or 10 * singleton_count < len(values):  # A new value is unlikely in a category.
            return 1
    return int(
        shape.length_class == _WORD and all(other.length_class == _SENTENCE or other.is_address for other in shapes)
    )


def _fits_column(cell: str, values: list[str]) -> bool:
    if _is_numeric([cell]):
        return _is_numeric(values)
    return not _is_numeric(values) and _get_shape(cell) in map(_get_shape, values)


def _is_numeric(values: list[str]) -> bool:
    """Return whether over 3 in 4 of `values` are numbers or dates."""
    return 4 * sum(is_number_or_date(value) or value.isdigit() for value in values) > 3 * len(values)


def _is_common_name(cell: str) -> bool:
    """Return whether `cell` is a short name that ends in a common word, as "First Name" and "user_id" do."""
    words = _NAME_WORD.findall(cell[:MAX_NAME_LENGTH])
    if not words or len(words) >= _MIN_SENTENCE_WORDS or _get_shape(cell).is_address or cell[-1] in ".!?":
        return False
    word_forms = words[-1].lower(), words[-1].lower().removesuffix("s")
    return not _COMMON_NAMES.isdisjoint(word_forms) or has_known_column([cell], FieldOptions())


def _is_common_phrase(cell: str) -> bool:
    return has_known_column([cell], FieldOptions()) or all(
        word in _QUALIFIERS or _is_common_name(word) for word in cell.lower().split()
    )


def _get_shape(cell: str) -> _Shape:
    cell = cell[:MAX_NAME_LENGTH]
    word_count = len(cell.split())
    length_class = _SENTENCE if word_count >= _MIN_SENTENCE_WORDS else _PHRASE if word_count > 1 else _WORD
    letter_case = "upper" if cell.isupper() else "capitalized" if cell[0].isupper() else "lower"
    return _Shape(letter_case, length_class, any(map(str.isdigit, cell)), "@" in cell or "://" in cell)
