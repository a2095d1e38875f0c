"""Choosing the language of a new index from its first documents."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain

from ir_engine.analysis.analyzer import Analyzer
from ir_engine.analysis.language_detection import detect_language
from ir_engine.document.batches import ReadTask
from ir_engine.document.splitting import split_records
from ir_engine.indexing.writer import IndexWriter
from ir_engine.sources.files import CompletedTask

_SAMPLE_DOCUMENTS = 200
_SAMPLE_LENGTH = 100_000  # In characters.


def choose_language(writer: IndexWriter, tasks: Iterator[ReadTask]) -> Iterator[ReadTask]:
    """Set the language of `writer`, which has no documents yet, and return tasks equivalent to `tasks`."""
    head: list[CompletedTask] = []
    document_count = 0
    for task in tasks:
        head.append(CompletedTask(task.read()))
        document_count += sum(len(batch.records) for batch in head[-1].result.batches)
        if document_count >= _SAMPLE_DOCUMENTS or sum(task.size for task in head) > _SAMPLE_LENGTH:
            break
    language = detect_language(_sample_texts(head, document_count))
    writer.update_manifest(
        settings=replace(writer.base.settings, language=language), function_words=sorted(Analyzer(language).stopwords)
    )
    writer.base = writer.reader
    return chain(iter(head), tasks)  # The iterator releases `head` once it is exhausted.


def _sample_texts(tasks: list[CompletedTask], document_count: int) -> Iterator[str]:
    """Yield the middle of evenly spaced documents, since licences and abstracts are often in another language."""
    stride, index = max(1, document_count // _SAMPLE_DOCUMENTS), 0
    length = _SAMPLE_LENGTH * stride // max(1, document_count)
    for batch in (batch for task in tasks for batch in task.result.batches):
        split = split_records(batch.records[-index % stride :: stride], batch.provenance.columns)
        index += len(batch.records)
        for title, text in zip(split.titles, split.texts, strict=True):
            start = max(0, len(text) - length) // 2
            yield f"{title[:length]} {text[start : start + length]}"
