"""Stored fields: each record as a line of JSON, compressed in blocks that are small enough to read for one hit.

A block has whole records, separated by line feeds. A record of more than MAX_UNSPLIT_BYTES instead has consecutive
blocks of BLOCK_BYTES to itself, so that a part of it can be read alone.
"""

import threading
from bisect import bisect_left, bisect_right
from collections.abc import Mapping

import numpy as np
import zstandard

from ir_engine.store.container import COMPRESSION_LEVEL, ContainerFile
from ir_engine.util.arrays import Array, compute_offsets

BLOCK_BYTES = 8 << 10
MAX_UNSPLIT_BYTES = BLOCK_BYTES
STRUCTURE_PREFIX = "structure_"  # Of the sections that store each document's structure in the same way.


class _ThreadState(threading.local):
    def __init__(self) -> None:
        self.decompressor = zstandard.ZstdDecompressor()  # Costly to create, and not thread-safe.


_thread_state = _ThreadState()


def compress_records(encoded_records: list[bytes], prefix: str = "") -> dict[str, Array]:
    """Return the sections: the blocks, the first local doc id of each, and the byte offset of each.

    `prefix` starts the name of each section.
    """
    record_offsets = compute_offsets(np.fromiter(map(len, encoded_records), np.int64, len(encoded_records)) + 1)
    boundaries = np.searchsorted(record_offsets, np.arange(0, record_offsets[-1], BLOCK_BYTES))
    sizes = np.diff(record_offsets, append=record_offsets[-1]) - 1
    split_ids = np.flatnonzero(sizes > MAX_UNSPLIT_BYTES)
    first_doc_ids = np.unique(np.concatenate([boundaries, split_ids, split_ids + 1, [len(encoded_records)]]))
    block_counts = np.where(sizes[first_doc_ids] > MAX_UNSPLIT_BYTES, -(-sizes[first_doc_ids] // BLOCK_BYTES), 1)
    first_doc_ids = first_doc_ids.repeat(block_counts)
    ranks = np.arange(len(first_doc_ids)) - first_doc_ids.searchsorted(first_doc_ids)
    block_offsets = record_offsets[first_doc_ids] + BLOCK_BYTES * ranks
    extents = np.stack([block_offsets[:-1], np.diff(block_offsets) - (ranks[1:] == 0)], axis=1).astype(np.uint64)
    # One call for all blocks: reacquiring the GIL after each would cost more than compressing it.
    blocks = zstandard.ZstdCompressor(level=COMPRESSION_LEVEL).multi_compress_to_buffer(
        zstandard.BufferWithSegments(b"\n".join(encoded_records), extents.tobytes())
    )
    frames = [blocks[block_index].tobytes() for block_index in range(len(extents))]
    return {
        f"{prefix}records": np.frombuffer(b"".join(frames), np.uint8),
        f"{prefix}block_firsts": first_doc_ids,
        f"{prefix}block_starts": compute_offsets(list(map(len, frames))),
    }


def _decompress_blocks(sections: ContainerFile | Mapping[str, Array], prefix: str, start: int, end: int) -> bytes:
    frames, offsets = sections[prefix + "records"].data, sections[prefix + "block_starts"].data
    decompress = _thread_state.decompressor.decompress
    return b"".join([decompress(frames[offsets[index] : offsets[index + 1]]) for index in range(start, end)])


def read_records(
    sections: ContainerFile | Mapping[str, Array], local_doc_ids: list[int], prefix: str = ""
) -> list[bytes]:
    """Return the encoded records of these documents. Consecutive ones in the same block share its decompression."""
    first_doc_ids = sections[prefix + "block_firsts"].data
    block: list[bytes] = []
    first_doc_id = 0
    records = []
    for local_doc_id in local_doc_ids:
        if not first_doc_id <= local_doc_id < first_doc_id + len(block):
            end = bisect_right(first_doc_ids, local_doc_id)
            first_doc_id = first_doc_ids[end - 1]
            start = bisect_left(first_doc_ids, first_doc_id) if first_doc_id == local_doc_id else end - 1
            block = _decompress_blocks(sections, prefix, start, end).split(b"\n")
        records.append(block[local_doc_id - first_doc_id])
    return records


def read_record_range(sections: ContainerFile, local_doc_id: int, start: int, end: int | None = None) -> bytes:
    """Return `record[start:end]` for a record of more than MAX_UNSPLIT_BYTES."""
    first_doc_ids = sections["block_firsts"].data
    first_block, skipped_count = bisect_left(first_doc_ids, local_doc_id), start // BLOCK_BYTES
    end_block = bisect_right(first_doc_ids, local_doc_id) if end is None else first_block - (-end // BLOCK_BYTES)
    data = _decompress_blocks(sections, "", first_block + skipped_count, end_block)
    return data[start % BLOCK_BYTES : end and end - skipped_count * BLOCK_BYTES]
