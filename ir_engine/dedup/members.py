"""The ids, locations and records that a report retains, so that it outlives the scratch directory and the source."""

from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from typing import Any

import numpy as np

from ir_engine.dedup.partitions import Corpus, Metadata, Partition, concatenate_lists
from ir_engine.document.batches import Provenance, decode_record
from ir_engine.document.splitting import split_records
from ir_engine.errors import NotFoundError
from ir_engine.store.stored_fields import compress_records, read_records
from ir_engine.util.arrays import I64, Array, Bools
from ir_engine.util.executor import Executor

_EXCERPT_CHARACTERS = 200


@dataclass(frozen=True)
class Entry:
    """A document of a group.

    Attributes:
        id: The document's id.
        file: Its file, as `SOURCE_NAME/relative/path`. Empty for a record that was passed in memory.
        row: The row, line or page of that file on which it starts, from 1.
        title: Its title.
        text: Its text.
        fields: Its other fields, by name.
    """

    id: str
    file: str
    row: int
    title: str
    text: str
    fields: dict[str, Any]

    @property
    def body(self) -> str:
        """The title and the text."""
        return f"{self.title}\n{self.text}".strip()

    @property
    def excerpt(self) -> str:
        """The first 200 characters of `body`, on one line."""
        return " ".join(self.body[:_EXCERPT_CHARACTERS].split())


@dataclass(frozen=True)
class Members:
    positions: I64  # Ascending: each document that is in a group or may be in a pair.
    metadata: Metadata  # Parallel to `positions`.
    records: list[tuple[I64, dict[str, Array]]]  # For each partition: the positions in groups, and their stored fields.

    def get_external_ids(self, positions: I64) -> list[str]:
        return list(map(self.metadata.external_ids.__getitem__, self.positions.searchsorted(positions).tolist()))

    def get_locations(self, positions: list[int]) -> list[tuple[Provenance, int]]:
        """Return the provenance and the row of each position."""
        indexes = self.positions.searchsorted(positions)
        provenances = map(self.metadata.provenances.__getitem__, indexes.tolist())
        return list(zip(provenances, self.metadata.rows[indexes].tolist(), strict=True))

    def read_entries(self, positions: list[int]) -> Iterator[Entry]:
        """Yield the entry of each position. Ascending order is fastest, since neighbours share a compressed block."""
        last_positions = [int(stored[-1]) for stored, _ in self.records[:-1]]
        for partition_index, run in groupby(positions, partial(bisect_left, last_positions)):
            requested = np.array(list(run))
            stored, sections = self.records[partition_index] if self.records else (np.array([-1]), {})
            indexes = np.minimum(stored.searchsorted(requested), len(stored) - 1)
            if len(missing := requested[stored[indexes] != requested]):
                raise NotFoundError(f"No group has a document at position {missing[0]}.")
            records = read_records(sections, indexes.tolist())
            yield from map(self._parse_entry, self.positions.searchsorted(requested).tolist(), records, strict=True)

    def _parse_entry(self, index: int, record: bytes) -> Entry:
        external_ids, provenances, rows = self.metadata
        split = split_records([decode_record(record)], provenances[index].columns)
        fields = {name: values[0] for name, values in split.fields.items()}
        location = provenances[index].file, int(rows[index])
        return Entry(external_ids[index], *location, split.titles[0], split.texts[0], fields)


def gather_members(corpus: Corpus, paired: list[I64], grouped: list[I64], executor: Executor) -> Members:
    """Read the metadata of the `paired` and `grouped` positions, and the records of the `grouped` ones."""
    is_member, is_grouped = np.zeros((2, corpus.offsets[-1]), np.bool_)
    is_member[np.concatenate(paired + grouped)] = is_grouped[np.concatenate(grouped)] = True
    positions = np.flatnonzero(is_member)
    tasks = (
        (partition, indexes, positions[rows], is_grouped[positions[rows]])
        for partition, indexes, rows in corpus.group_by_partition(positions)
    )
    parts = list(executor.map(_read_members, tasks))
    metadata = Metadata(
        concatenate_lists(part.metadata.external_ids for part in parts),
        concatenate_lists(part.metadata.provenances for part in parts),
        np.concatenate([np.empty(0, np.int64), *(part.metadata.rows for part in parts)]),
    )
    return Members(positions, metadata, concatenate_lists(part.records for part in parts))


def _read_members(task: tuple[Partition, I64, I64, Bools]) -> Members:
    partition, indexes, positions, is_grouped = task
    reader = partition.open()
    records = [record for record, _ in reader.read_records(indexes[is_grouped])]
    compressed = [(positions[is_grouped], compress_records(records))] if records else []
    return Members(positions, reader.read_metadata(indexes), compressed)
