"""Text fields that list several values in one string, such as "Lee, Ann; Okafor, Bo", for facets and `where`."""

import re
from collections import Counter
from itertools import chain

import numpy as np

from ir_engine.search.field_values import FieldValues, get_field_values, get_sort_key
from ir_engine.search.fields import Field
from ir_engine.store.doc_values import MAX_VALUE_LENGTH
from ir_engine.store.reader import IndexReader
from ir_engine.util.arrays import I64, compute_offsets
from ir_engine.util.cache import cached_on_owner

LIST_SEPARATOR = ";"
# A semicolon in parentheses or at the end of an HTML entity separates nothing.
_LIST_ITEM = re.compile(r"(?:\([^()]*\)|&#?\w{1,10};|[^;])+")
_LIST_FIELD_NAME = re.compile(
    r"(?:author|autor|auteur|creator|editor|contributor|inventor|tag|label|key[ _-]?word|subject|topic|genre"
    r"|category|categorie|affiliation)(?:e?[sn])?(?:[ _-]?(?:full )?(?:name|list)s?)?(?![a-z])",
    re.IGNORECASE,
)
_MIN_LIST_COUNT = 3  # The distinct lists from which a field of another name is judged.


def _split_list(text: str) -> list[str]:
    if LIST_SEPARATOR not in text:
        return [text]
    return [item[:MAX_VALUE_LENGTH] for item in map(str.strip, _LIST_ITEM.findall(text)) if item]


def _is_list_field(field: Field, item_lists: list[list[str]]) -> bool:
    """Return whether the name of `field` implies a list, or most items recur in another value, unlike clauses."""
    if _LIST_FIELD_NAME.search(field.name) and not field.name.lower().endswith("subject"):  # Mail subjects are prose.
        return True
    counts = Counter(chain.from_iterable(map(set, item_lists)))
    lists = [items for items in item_lists if len(items) > 1]
    is_repeated = [counts[item] > 1 for items in lists for item in items]
    return len(lists) >= _MIN_LIST_COUNT and 2 * sum(is_repeated) > len(is_repeated)


def _restore_truncated_lists(
    reader: IndexReader, field: Field, values: FieldValues, doc_ids: I64, item_lists: list[list[str]]
) -> I64:
    """Append the stored text of each truncated list to `item_lists`, and return each entry's index in `item_lists`."""
    list_indexes = values.ordinals.astype(np.int64)
    is_truncated = np.array([len(text) == MAX_VALUE_LENGTH for text in values.sorted_values])
    for entry in np.flatnonzero(is_truncated[list_indexes]).tolist():
        stored = reader.read_document(int(doc_ids[entry])).extras.get(field.name)
        if isinstance(stored, str):
            list_indexes[entry] = len(item_lists)
            item_lists.append(_split_list(stored))
    return list_indexes


@cached_on_owner
def get_facet_values(reader: IndexReader, field: Field) -> FieldValues:
    """Return the values of `field`, with a value for each item of its lists. Sorting uses the whole strings."""
    values = get_field_values(reader, field)
    if field.kind != "text" or not any(LIST_SEPARATOR in text for text in values.sorted_values):
        return values
    item_lists = list(map(_split_list, values.sorted_values))
    if not _is_list_field(field, item_lists):
        return values
    doc_capacity = len(values.offsets) - 1
    doc_ids = np.repeat(np.arange(doc_capacity), np.diff(values.offsets))
    list_indexes = _restore_truncated_lists(reader, field, values, doc_ids, item_lists)
    entry_lists = [item_lists[index] for index in list_indexes.tolist()]
    items = sorted(set(chain.from_iterable(entry_lists)), key=get_sort_key)
    ordinals_by_item = dict(zip(items, range(len(items)), strict=True))
    ordinals = np.fromiter(map(ordinals_by_item.__getitem__, chain.from_iterable(entry_lists)), np.int64)
    pairs = np.unique(np.repeat(doc_ids, list(map(len, entry_lists))) << 32 | ordinals)
    offsets = compute_offsets(np.bincount(pairs >> 32, minlength=doc_capacity))
    return FieldValues(field.kind, items, offsets.astype(np.uint32), pairs.astype(np.int32))
