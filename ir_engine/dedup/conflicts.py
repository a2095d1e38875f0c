"""Whether a copy is a duplicate, which can be removed, or a variant, whose removal would lose information."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ir_engine.analysis.analyzer import Analyzer
from ir_engine.analysis.tokenizer import tokenize_words
from ir_engine.dedup.field_conflicts import (
    DIGEST_FIELDS,
    is_empty,
    is_ignored_field,
    is_provenance_field,
    normalize_field_name,
    select_counted_fields,
    values_agree,
)
from ir_engine.dedup.hash_stream import HashStream, hash_document_words
from ir_engine.dedup.keys import NO_MATCH, extract_keys, get_key_name, hash_keys
from ir_engine.dedup.partitions import StoredRecord
from ir_engine.dedup.settings import METHODS, Settings
from ir_engine.dedup.shingles import extract_features
from ir_engine.dedup.similarity_join import compute_set_similarity
from ir_engine.dedup.text_conflicts import find_text_conflicts
from ir_engine.document.batches import decode_record
from ir_engine.document.field_mapping import FieldOptions, Record
from ir_engine.document.nesting import flatten_if_chosen
from ir_engine.document.splitting import read_text_field, split_records
from ir_engine.util.arrays import U64, compute_offsets

_TITLE, _TEXT = "title", "text"
# A variant is compared with this many earlier ones that have its words. An identical one is always found.
_MAX_COMPARED_VARIANTS = 4


@dataclass(frozen=True, slots=True)
class Conflict:
    """One reason why a copy is a variant.

    Attributes:
        kind: "field", "key" or "wording"; or, within the text, "number", "sign" or "negation".
        field: The field, as the copy spells it. Empty for a conflict within the text.
        kept: The value in the kept document.
        copy: The value in the copy.
    """

    kind: str
    field: str
    kept: Any
    copy: Any

    def describe(self, max_characters: int | None = None) -> str:
        """Return one line such as `amount: 81.50 → 82.50`, with each value cut to `max_characters`."""
        values = ("(none)" if is_empty(value) else " ".join(str(value).split()) for value in (self.kept, self.copy))
        kept, copy = (text[:max_characters] + "…" * (len(text) > (max_characters or len(text))) for text in values)
        return f"{self.field or self.kind}: {kept} → {copy}"

    __str__ = describe


@dataclass(frozen=True, slots=True)
class Content:
    """What a record states, by normalized field name. Empty, ignored and provenance fields are left out."""

    texts: dict[str, str]  # The compared fields.
    fields: dict[str, Any]  # The others.
    keys: dict[str, str]
    spellings: dict[str, str]  # The field name in the record, by normalized name.


def parse_contents(stored_records: list[StoredRecord], settings: Settings) -> list[Content]:
    """Return the content of each record. Records with the same options and field names are split in one batch."""
    batches: dict[tuple[FieldOptions, tuple[str, ...]], dict[int, Record]] = defaultdict(dict)
    for index, (encoded, provenance) in enumerate(stored_records):
        record = decode_record(encoded)
        batches[provenance.columns, tuple(record)][index] = record
    contents = {
        index: content
        for (options, _), batch in batches.items()
        for index, content in zip(batch, _extract_contents(list(batch.values()), options, settings), strict=True)
    }
    return [contents[index] for index in range(len(contents))]


def _extract_contents(records: list[Record], options: FieldOptions, settings: Settings) -> list[Content]:
    split = split_records(records, options)
    if len(split.mappings) > 1:
        return [content for record in records for content in _extract_contents([record], options, settings)]
    (mapping,) = split.mappings
    compared = [name for name in (mapping.title_field, *mapping.text_fields) if name]
    normalized = {
        name: normalize_field_name(name)
        for name in (*compared, *split.fields)
        if not is_ignored_field(name, settings.ignore_fields)
    }
    # Formats have different names for the title and the text, so these two are matched by role.
    roles = {mapping.title_field: _TITLE} | ({mapping.text_fields[0]: _TEXT} if len(mapping.text_fields) == 1 else {})
    spellings = {
        alias: name
        for name, normalized_name in normalized.items()
        for alias in (roles.get(name, normalized_name), get_key_name(normalized_name))
    }
    flat_records = flatten_if_chosen(records, options)
    text_columns = {name: read_text_field(flat_records, name) for name in compared if name in normalized}
    field_columns = {normalized[name]: split.fields[name] for name in normalized if name not in compared}
    key_columns = extract_keys(records, split, settings)
    return [
        Content(
            texts={
                roles.get(name, normalized[name]): column[row]
                for name, column in text_columns.items()
                if column[row].strip() and not (is_provenance_field(normalized[name]) and " " not in column[row])
            },
            fields=select_counted_fields(
                {name: column[row] for name, column in field_columns.items() if not is_empty(column[row])}
            ),
            keys={name: column[row] for name, column in key_columns.items() if column[row]},
            spellings=spellings,
        )
        for row in range(len(records))
    ]


def hash_content_keys(contents: list[Content], settings: Settings) -> U64:
    """Return the key hashes of `contents`, as `hash_keys` does."""
    names = map(get_key_name, settings.key_fields)
    keys = {name: [content.keys.get(name, "") for content in contents] for name in names}
    return hash_keys(keys, len(contents), settings)


class Member(NamedTuple):
    """A document of a group. Its parents are indexes into the group's list, and precede it."""

    content: Content
    text_hash: int
    text_parent: int  # The member whose text it matches, or NO_MATCH.
    key_parent: int  # The member whose key it has, or NO_MATCH.


class Verdict(NamedTuple):
    duplicate_of: int  # The index of the member that is kept instead of it, or NO_MATCH.
    conflicts: tuple[Conflict, ...] = ()


@dataclass(frozen=True)
class Classifier:
    settings: Settings
    analyzer: Analyzer

    def classify_group(self, members: list[Member], *, variants_are_originals: bool = True) -> list[Verdict]:
        """Return a verdict for each member. One without a parent is neither a duplicate nor a variant.

        An *original* is a member of which later ones can be duplicates: one without a parent or, with
        `variants_are_originals`, a variant.
        """
        verdicts: list[Verdict] = []
        # Each original inherits the values of its duplicates. Otherwise 5 and 7 would both agree with its empty field.
        merged: dict[int, Content] = {}
        by_content: dict[str, int] = {}  # The first original with each serialized content.
        by_text: dict[int, list[int]] = defaultdict(list)  # The originals with each text hash.
        for index, (content, text_hash, text_parent, key_parent) in enumerate(members):
            parent = text_parent if key_parent == NO_MATCH else key_parent
            is_parent_removed = parent != NO_MATCH and verdicts[parent].duplicate_of != NO_MATCH
            original = verdicts[parent].duplicate_of if is_parent_removed else parent
            conflicts: tuple[Conflict, ...] = ()
            if parent != NO_MATCH and key_parent == NO_MATCH:
                conflicts = self._find_conflicts(members[parent].content, merged[original], content)
            serialized = _serialize_content(content) if conflicts or parent == NO_MATCH else ""
            if conflicts:  # It may still be a duplicate of an earlier variant.
                agreeing = (
                    other
                    for other in by_text.get(text_hash, [])[-_MAX_COMPARED_VARIANTS:]
                    if other != original and not self._find_conflicts(members[other].content, merged[other], content)
                )
                original = by_content[serialized] if serialized in by_content else next(agreeing, NO_MATCH)
            verdicts.append(Verdict(original, conflicts if original == NO_MATCH else ()))
            if original != NO_MATCH:
                merged[original] = _merge_contents(merged[original], content)
            elif variants_are_originals or not conflicts:
                merged[index] = content
                by_content.setdefault(serialized, index)
                by_text[text_hash].append(index)
        return verdicts

    def _find_conflicts(self, similar: Content, kept: Content, copy: Content) -> tuple[Conflict, ...]:
        """Compare the texts of `copy` with those of `similar`, and its other fields with those of `kept`."""
        conflicts = [
            Conflict("key", copy.spellings.get(name, name), kept.keys[name], value)
            for name, value in copy.keys.items()
            if kept.keys.get(name, value) != value
        ]
        if kept.fields != copy.fields:
            for name, value in (dict.fromkeys(DIGEST_FIELDS) | copy.fields).items():
                kept_value = kept.fields.get(name)
                if name in DIGEST_FIELDS or kept_value is not None:
                    is_key = get_key_name(name) in copy.keys and get_key_name(name) in kept.keys
                    if not is_key and not values_agree(name, kept_value, value):
                        conflicts.append(Conflict("field", copy.spellings.get(name, name), kept_value, value))
        if similar.texts != copy.texts:
            conflicts += self._find_dissimilar_fields(similar, copy)
            edits = find_text_conflicts(join_texts(similar), join_texts(copy), ordered=not self.settings.uses_terms)
            conflicts += [Conflict(kind, "", *edit) for kind, edit in edits.items()]
        return tuple(conflicts)

    def _find_dissimilar_fields(self, kept: Content, copy: Content) -> list[Conflict]:
        """Return the compared fields that are below the threshold by themselves."""
        conflicts = []
        for name, text in copy.texts.items() if len(copy.texts) > 1 else ():
            kept_text = kept.texts.get(name, "")
            if kept.texts.keys() >= copy.texts.keys():
                similarity = self.compute_similarity(kept_text, text, self.settings.method)
            else:  # The kept record may have these words under another name.
                similarity = self.compute_similarity(join_texts(kept), text, "containment")
            if similarity < self.settings.threshold:
                conflicts.append(Conflict("wording", copy.spellings[name], kept_text, text))
        return conflicts

    def compute_similarity(self, first: str, second: str, method: str) -> float:
        """Return the similarity of two texts by the measure of `method`, over the features of `settings`."""
        if first == second:
            return 1.0
        if self.settings.uses_terms:
            term_hashes = [
                self.analyzer.hash_words(tokenize_words(text, split_compounds=False)) for text in (first, second)
            ]
            stream = HashStream(np.concatenate(term_hashes), compute_offsets(list(map(len, term_hashes))))
        else:
            stream = hash_document_words(["", ""], [first, second])
        features, sizes = extract_features(stream, self.settings.uses_terms)
        overlap = len(features) - len(np.unique(features))
        return compute_set_similarity(METHODS.index(method), overlap, *sizes.tolist()) if overlap else 0.0


def join_texts(content: Content) -> str:
    return "\n".join(content.texts.values())


def _serialize_content(content: Content) -> str:
    return repr((content.texts, sorted(content.fields.items()), content.keys))


def _merge_contents(original: Content, duplicate: Content) -> Content:
    if duplicate.fields.keys() <= original.fields.keys() and duplicate.keys.keys() <= original.keys.keys():
        return original
    return Content(
        original.texts, duplicate.fields | original.fields, duplicate.keys | original.keys, original.spellings
    )
