"""Ids for a further batch from standard input or a pipe, whose row numbers would repeat those of earlier batches."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property

import msgspec
import xxhash

from ir_engine.document.batches import ReadTask
from ir_engine.document.field_mapping import Record
from ir_engine.document.values import to_iso_date
from ir_engine.indexing.provenance import has_generated_id, iterate_records, select_source_documents
from ir_engine.sources.files import CompletedTask
from ir_engine.store.reader import IndexReader

_CONTENT_ID = re.compile(r".*#[0-9a-f]{16}(-\d+)?", re.DOTALL)


class StreamIds:
    """Gives a record without an id the id of an equal document of the source, or else `NAME#DIGEST`."""

    def __init__(self, reader: IndexReader, name: str, date_order: str | None, options_changed: bool) -> None:
        """`options_changed` means that earlier batches may have been read with other options."""
        self._reader = reader
        self._name = name
        self._date_order = date_order if options_changed else None
        self._options_changed = options_changed
        self._counts: Counter[str] = Counter()

    def _digest_record(self, record: Record) -> str:
        if order := self._date_order:
            record = {
                name: (type(value) is str and to_iso_date(value, order)) or value for name, value in record.items()
            }
        return xxhash.xxh3_64_hexdigest(msgspec.json.encode(record, order="sorted"))

    @cached_property
    def _existing_ids(self) -> dict[str, list[str]]:
        """The ids of the source's documents by digest, for those whose id does not already state it."""
        doc_ids = select_source_documents(self._reader, self._name)
        if not self._options_changed:
            doc_ids = doc_ids[
                [not _CONTENT_ID.fullmatch(external_id) for external_id in self._reader.read_external_ids(doc_ids)]
            ]
        existing_ids = defaultdict(list)
        for _, segment, local_doc_id, record in iterate_records(self._reader, doc_ids):
            existing_ids[self._digest_record(record)].append(segment.read_external_id(local_doc_id))
        return existing_ids

    def _choose_id(self, record: Record) -> str:
        digest = self._digest_record(record)
        self._counts[digest] += 1
        count, existing_ids = self._counts[digest], self._existing_ids.get(digest, [])
        if count <= len(existing_ids):
            return existing_ids[count - 1]
        while (external_id := f"{self._name}#{digest}" + (f"-{count}" if count > 1 else "")) in existing_ids:
            count = self._counts[digest] = count + 1
        return external_id

    def assign_ids(self, tasks: Iterable[ReadTask]) -> Iterator[ReadTask]:
        """Read `tasks` in order, since equal records are numbered across batches."""
        for task in tasks:
            result = task.read()
            for batch in result.batches:
                batch.external_ids = [
                    self._choose_id(record) if has_generated_id(external_id, batch.provenance, record) else external_id
                    for external_id, record in zip(batch.external_ids, batch.records, strict=True)
                ]
            yield CompletedTask(result)
