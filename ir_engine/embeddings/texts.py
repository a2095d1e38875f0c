"""The text that is embedded for each passage and each short document."""

from collections.abc import Iterator
from itertools import batched

from ir_engine.document.structure import MAX_HEADING_LENGTH, partition_blocks
from ir_engine.store.passages import TEXT_END, TEXT_START
from ir_engine.store.segment_reader import SegmentReader

_READ_BATCH_SIZE = 256


def read_embedding_texts(segment: SegmentReader) -> Iterator[tuple[int, str]]:
    """Yield the vector id and the text of each live passage or short document that is not blank.

    The title and the heading path precede the text. A file's name does not, so renaming it changes no vector.
    """
    for local_doc_ids in batched(segment.live_doc_ids.tolist(), _READ_BATCH_SIZE, strict=False):
        for local_doc_id, document in zip(local_doc_ids, segment.read_documents(list(local_doc_ids)), strict=True):
            title = document.content_title or document.origin.title or ""
            if not (passage_ids := segment.get_passage_ids(local_doc_id)):
                if text := f"{title}\n{document.text}".strip():
                    yield local_doc_id, text
                continue
            bounds = segment.container["passage_bounds"][passage_ids.start : passage_ids.stop]
            starts, ends = bounds[:, TEXT_START].tolist(), bounds[:, TEXT_END].tolist()
            parts = partition_blocks(document.blocks, document.text, starts)
            for passage_id, start, end, (path, _) in zip(passage_ids, starts, ends, parts, strict=True):
                headings = (heading[:MAX_HEADING_LENGTH] for heading in (title, *(block.heading for block in path)))
                if text := "\n".join([*dict.fromkeys(headings), document.text[start:end].strip()]).strip():
                    yield len(segment) + passage_id, text
