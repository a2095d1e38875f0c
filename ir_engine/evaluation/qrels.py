"""Reading a test collection: the corpus, the queries and their relevance judgments (qrels)."""

import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import msgspec

from ir_engine.document.batches import Skipped
from ir_engine.document.document import Document
from ir_engine.errors import SourceError
from ir_engine.indexing.writer import IndexWriter
from ir_engine.sources.discovery import find_sources
from ir_engine.sources.encoding import decode_text
from ir_engine.sources.options import ReadOptions
from ir_engine.sources.planner import create_tasks
from ir_engine.util.progress import logger

type CorpusSource = Path | Iterable[Mapping[str, object]]

_CORPUS_FILES = ("corpus.jsonl", "corpus.jsonl.gz")
_QRELS_FILES = ("qrels.tsv", "qrels/test.tsv", "qrels/dev.tsv", "qrels/train.tsv")


@dataclass(frozen=True)
class JudgedQueries:
    queries: dict[str, str]  # The text by query id.
    grades: dict[str, dict[str, int]]  # The relevance grade by query id, then by external id.


def find_collection_file(directory: str | os.PathLike[str], *names: str) -> Path:
    """Return the first of the files `names` that exists in `directory`."""
    root = Path(directory).expanduser()
    for name in names:
        if (root / name).is_file():
            return root / name
    raise SourceError(
        f"{root} has no {' or '.join(names[:2])}. A judged collection is a directory that contains queries.jsonl, "
        "qrels.tsv or qrels/test.tsv, and corpus.jsonl or a subdirectory of documents."
    )


def find_corpus_source(directory: str | os.PathLike[str]) -> CorpusSource:
    """Return the source to index for a collection: the records of corpus.jsonl, or else its subdirectory of files.

    Of several subdirectories, the one whose name starts the judged ids is the corpus.
    """
    root = Path(directory).expanduser()
    if root.is_dir() and not any((root / name).is_file() for name in _CORPUS_FILES):
        names = {path.name for path in root.glob("[!.]*/")} - {"qrels"}
        if len(names) > 1:
            grades = _read_grades(find_collection_file(root, *_QRELS_FILES))
            prefixes = {external_id.partition("/")[0] for row in grades.values() for external_id in row}
            names = names & prefixes or names
        if len(names) > 1:
            raise SourceError(
                f"{root} has no corpus.jsonl, and several subdirectories could be the corpus: "
                f"{', '.join(sorted(names))}. Move the documents into one, and start each judged id with its name."
            )
        if names:
            return root / names.pop()
    return read_corpus_records(find_collection_file(root, *_CORPUS_FILES))


def read_corpus_records(path: Path) -> Iterator[dict[str, object]]:
    """Yield the id, title and text of each record, since BEIR searches no other field. A repeated id is skipped."""
    seen_ids: set[str] = set()
    skipped: list[Skipped] = []
    for task in create_tasks(find_sources(path), ReadOptions(), IndexWriter.batch_bytes):
        result = task.read()
        skipped += result.skipped
        for batch in result.batches:
            for external_id, row, encoded in zip(batch.external_ids, batch.rows, batch.encoded_records, strict=True):
                if external_id in seen_ids:
                    skipped.append(Skipped(path.name, row, f"an earlier row has the id {external_id!r}"))
                else:
                    seen_ids.add(external_id)
                    yield _select_title_and_text(Document.from_stored(external_id, encoded, batch.provenance, row))
    if skipped:
        logger.warning("Skipped %s (1 of %d).", skipped[0], len(skipped))
    if not seen_ids:
        raise SourceError(f"There is no document to index in {path}.")


def _select_title_and_text(document: Document) -> dict[str, object]:
    record = document.fields
    title, text = (record.get("title"), record["text"]) if "text" in record else (document.title, document.text)
    return {"id": record.get("_id", document.id), "title": title or "", "text": text or ""}


def _read_lines(path: Path) -> Iterator[tuple[int, str]]:
    """Return the non-blank lines, each with its line number."""
    try:
        text = decode_text(path.read_bytes())
    except OSError as error:
        raise SourceError(f"{path} cannot be read: {error.strerror}.") from None
    return ((line_number, line) for line_number, line in enumerate(text.split("\n"), 1) if line.strip())


def _read_queries(path: Path) -> dict[str, str]:
    queries: dict[str, str] = {}
    for line_number, line in _read_lines(path):
        try:
            record = msgspec.json.decode(line, type=dict)
            query_id, text = str(record["_id" if "_id" in record else "id"]), msgspec.convert(record["text"], str)
        except msgspec.MsgspecError, KeyError, RecursionError:
            raise SourceError(
                f'{path}, line {line_number}: write a query as {{"_id": "1", "text": "its words"}}.'
            ) from None
        if queries.setdefault(query_id, text) != text:
            raise SourceError(f"{path}, line {line_number}: an earlier query has the id {query_id!r}. Use unique ids.")
    return queries


def _read_grades(path: Path) -> dict[str, dict[str, int]]:
    grades: dict[str, dict[str, int]] = {}
    for index, (line_number, line) in enumerate(_read_lines(path)):
        cells = [cell.strip() for cell in line.strip().split("\t" if "\t" in line else None)]
        try:
            # TREC qrels have an unused second column.
            query_id, external_id, grade = cells[:1] + cells[2:] if len(cells) == 4 else cells
            grades.setdefault(query_id, {})[external_id] = int(float(grade))
        except ValueError, OverflowError:
            if index:  # The first line may be a header.
                raise SourceError(
                    f"{path}, line {line_number}: write a query id, a document id and an integer grade, "
                    "separated by tabs."
                ) from None
    return grades


def read_judged_queries(directory: str | os.PathLike[str]) -> JudgedQueries:
    """Return the queries that have a judgment. As in BEIR, one without a relevant document is kept and scores 0."""
    queries_path = find_collection_file(directory, "queries.jsonl")
    qrels_path = find_collection_file(directory, *_QRELS_FILES)
    queries, grades = _read_queries(queries_path), _read_grades(qrels_path)
    if not any(max(grades[query_id].values()) > 0 for query_id in grades if query_id in queries):
        raise SourceError(f"{qrels_path} gives no query of {queries_path} a grade above 0. Check that their ids agree.")
    if missing := [query_id for query_id in grades if query_id not in queries]:
        logger.warning("Left out %d judged queries that %s lacks, such as %r.", len(missing), queries_path, missing[0])
    judged = {query_id: text for query_id, text in queries.items() if query_id in grades}
    return JudgedQueries(judged, {query_id: grades[query_id] for query_id in judged})
