"""Text classification: learns a field from the documents that have it, and predicts it for the others."""

import dataclasses
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from ir_engine.analysis.tokenizer import tokenize_documents
from ir_engine.document.splitting import split_records
from ir_engine.errors import NotFoundError, UsageError
from ir_engine.lsa.grouping import MAX_GROUPS
from ir_engine.lsa.model import compute_document_rows, get_model
from ir_engine.lsa.tfidf import SparseRows
from ir_engine.mining.ridge import FeatureMatrix, RidgeClassifier, train_classifier
from ir_engine.search.fields import find_field, list_field_mappings, normalize_number
from ir_engine.store.doc_ids import make_doc_id
from ir_engine.store.reader import IndexReader
from ir_engine.util import progress
from ir_engine.util.arrays import I64, Array, Bools, sample_indexes
from ir_engine.util.cache import cached_on_owner
from ir_engine.vectors.kmeans import normalize_rows

# Training uses a uniform sample of the labelled documents, plus a sample of each category so that rare ones remain.
_SAMPLE_SIZE, _SAMPLE_SIZE_PER_CATEGORY = 50_000, 100
_THEME_WEIGHT, _BIAS_FEATURE = 0.5, 0.3
_CHUNK_SIZE = 20_000


@dataclass(frozen=True)
class Prediction:
    """A category for a text.

    Attributes:
        category: A value of the learned field.
        confidence: The calibrated probability that `category` is correct.
    """

    category: str
    confidence: float


@dataclass(frozen=True)
class Assignment:
    """The most probable category of a document that lacks the field.

    Attributes:
        id: The document's id.
        category: A value of the learned field.
        confidence: The calibrated probability that `category` is correct.
    """

    id: str
    category: str
    confidence: float


@dataclass(frozen=True)
class _FeatureExtractor:
    reader: IndexReader
    # The learned field, if it is part of the title or text. To prevent label leakage it is then removed from each
    # document, and the themes, which were fitted on it, are not used.
    masked_field: str | None

    def extract_from_documents(self, doc_ids: Array) -> FeatureMatrix:
        if self.masked_field is None:
            return self._make_features(compute_document_rows(self.reader, doc_ids, keep_data=True))
        titles, texts = [], []
        for document in self.reader.read_documents(doc_ids):
            blanks = {key: "" for key in document.fields if _contains_field(key, self.masked_field)}
            parts = split_records([document.fields | blanks], document.origin.columns)
            titles += parts.titles
            texts += parts.texts
        return self.extract_from_texts(titles, texts)

    def extract_from_texts(self, *columns: list[str]) -> FeatureMatrix:
        tokens = tokenize_documents(*columns)
        terms = self.reader.analyzer.build_term_table(tokens.vocabulary)
        return self._make_features(get_model(self.reader).vectorizer.vectorize_stream(tokens, terms))

    def _make_features(self, rows: SparseRows) -> FeatureMatrix:
        term_vectors = get_model(self.reader).term_vectors
        dense = [np.full((len(rows), 1), _BIAS_FEATURE, np.float32)]
        if self.masked_field is None:
            dense.append(normalize_rows(rows.multiply(term_vectors)) * _THEME_WEIGHT)
        return FeatureMatrix(rows.to_csr(len(term_vectors)), np.hstack(dense))


@dataclass(frozen=True)
class Categories:
    """A classifier for one field, with its validation results and its predictions.

    Attributes:
        field: The name of the learned field.
        categories: The number of documents in each category, most frequent first.
        accuracy: The cross-validated accuracy.
        baseline: The accuracy of always predicting the most frequent category, on the same documents.
        tested: The number of held-out documents on which `accuracy` and `baseline` were measured.
        assignments: A prediction for each document that lacks the field.
    """

    field: str
    categories: dict[str, int]
    accuracy: float
    baseline: float
    tested: int
    assignments: tuple[Assignment, ...] = dataclasses.field(repr=False)
    _extractor: _FeatureExtractor = dataclasses.field(repr=False, compare=False)
    _classifier: RidgeClassifier = dataclasses.field(repr=False, compare=False)

    def classify(self, text: str) -> list[Prediction]:
        """Return every category with its confidence for `text`, most probable first."""
        if not isinstance(text, str):
            raise UsageError(f"text must be a string, not {type(text).__name__}.")
        confidences = self._classifier.compute_confidences(self._extractor.extract_from_texts([text]))[0].tolist()
        predictions = map(Prediction, self.categories, confidences, strict=True)
        return sorted(predictions, key=lambda prediction: -prediction.confidence)

    def to_dict(self) -> dict[str, Any]:
        """Return the public attributes as JSON-compatible values."""
        public = {name: value for name, value in vars(self).items() if not name.startswith("_")}
        return public | {"assignments": [vars(assignment).copy() for assignment in self.assignments]}


def learn_field_categories(reader: IndexReader, field: str) -> Categories:
    """Learn `field` from titles and texts. A document with several values is an example of each."""
    get_model(reader)  # Raises if the index has no themes.
    resolved = find_field(reader, field) if isinstance(field, str) else None
    if resolved is None or resolved.name not in reader.fields:
        names = ", ".join(reader.fields)
        hint = f"Choose one of: {names}." if names else "Its documents have no fields but id, title and text."
        raise NotFoundError(f"The index has no field {field!r} to learn categories from. {hint}")
    return _learn_categories(reader, resolved.name)


@cached_on_owner
def _learn_categories(reader: IndexReader, field: str) -> Categories:
    doc_ids, ordinals, counts = _read_labels(reader, field)
    _validate_categories(field, counts)
    body_keys = (
        key for mapping in list_field_mappings(reader) for key in (mapping.title_field, *mapping.text_fields) if key
    )
    extractor = _FeatureExtractor(reader, field if any(_contains_field(key, field) for key in body_keys) else None)
    example_ids, labels = _sample_examples(doc_ids, ordinals, counts)
    classifier, validation = train_classifier(extractor.extract_from_documents(example_ids), labels)
    unlabelled_ids = np.setdiff1d(reader.list_doc_ids(), doc_ids)
    assignments = tuple(_assign_categories(extractor, classifier, unlabelled_ids, list(counts)))
    return Categories(
        field,
        counts,
        validation.accuracy,
        validation.baseline,
        validation.example_count,
        assignments,
        extractor,
        classifier,
    )


def _contains_field(key: str, field: str) -> bool:
    """Return whether a record's top-level `key` contains `field`, which has a dotted name if it is nested."""
    return field == key or field.startswith(key + ".")


def _read_labels(reader: IndexReader, field: str) -> tuple[I64, I64, dict[str, int]]:
    """Return parallel arrays of doc ids and category ordinals, and each category's document count in ordinal order.

    Values that differ only in letter case or spacing are one category, named by its most frequent spelling.
    """
    entries: list[tuple[int, str]] = []
    for segment_index, segment in enumerate(reader.segments):
        if column := segment.get_doc_values(field):
            values = [" ".join(str(normalize_number(value)).split()) for value in column.values]
            is_live = segment.is_live[column.local_doc_ids]
            doc_ids = make_doc_id(segment_index, column.local_doc_ids[is_live].astype(np.int64)).tolist()
            entries += zip(doc_ids, map(values.__getitem__, column.ordinals[is_live].tolist()), strict=True)
    canonical_forms: dict[str, str] = {}
    spellings = _sort_by_frequency(Counter(value for _, value in entries if value))
    categories = {value: canonical_forms.setdefault(value.casefold(), value) for value in spellings}
    labels = dict.fromkeys((doc_id, categories[value]) for doc_id, value in entries if value)
    counts = _sort_by_frequency(Counter(category for _, category in labels))
    ordinals = {category: ordinal for ordinal, category in enumerate(counts)}
    pairs = np.array([(doc_id, ordinals[category]) for doc_id, category in labels], np.int64).reshape(-1, 2)
    return pairs[:, 0], pairs[:, 1], counts


def _sort_by_frequency(counts: Counter[str]) -> dict[str, int]:
    return dict(sorted(counts.items(), key=lambda item: (-item[1], item[0])))


def _validate_categories(field: str, counts: dict[str, int]) -> None:
    if len(counts) > MAX_GROUPS:
        raise UsageError(
            f"The field {field!r} has {len(counts):,} different values, and at most {MAX_GROUPS} can be learned. "
            "Choose a field with fewer values."
        )
    if sum(count >= 2 for count in counts.values()) < 2:
        raise UsageError(
            f"Too few examples to learn {field!r} from: it needs two categories with two documents each. "
            "Set the field in more documents."
        )


def _sample_examples(doc_ids: I64, ordinals: I64, counts: dict[str, int]) -> tuple[I64, Bools]:
    """Return the doc ids to train on, and their labels as an examples x categories matrix."""
    labelled_ids = np.unique(doc_ids)
    category_samples = [
        doc_ids[ordinals == ordinal][sample_indexes(count, _SAMPLE_SIZE_PER_CATEGORY)]
        for ordinal, count in enumerate(counts.values())
    ]
    example_ids = np.union1d(
        labelled_ids[sample_indexes(len(labelled_ids), _SAMPLE_SIZE)], np.concatenate(category_samples)
    )
    is_sampled = np.isin(doc_ids, example_ids)
    labels = np.zeros((len(example_ids), len(counts)), np.bool_)
    labels[example_ids.searchsorted(doc_ids[is_sampled]), ordinals[is_sampled]] = True
    return example_ids, labels


def _assign_categories(
    extractor: _FeatureExtractor, classifier: RidgeClassifier, doc_ids: I64, categories: list[str]
) -> Iterator[Assignment]:
    with progress.track_step("Assigning categories", len(doc_ids)) as advance:
        for start in range(0, len(doc_ids), _CHUNK_SIZE):
            chunk = doc_ids[start : start + _CHUNK_SIZE]
            confidences = classifier.compute_confidences(extractor.extract_from_documents(chunk))
            predicted = map(categories.__getitem__, confidences.argmax(axis=1).tolist())
            external_ids = extractor.reader.read_external_ids(chunk)
            yield from map(Assignment, external_ids, predicted, confidences.max(axis=1).tolist(), strict=True)
            advance(len(chunk))
