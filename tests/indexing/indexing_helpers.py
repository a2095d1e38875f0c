"""Helpers that the indexing tests share."""

import json
from unittest import mock

from ir_engine.store.commit import commit_manifest
from ir_engine.store.manifest import SourceState

KEYWORD_ONLY = {"themes": 0, "phrases": False}


def encode_jsonl(*records):
    """Encode mappings as JSON lines. A string stands for a record with that text."""
    return "".join(json.dumps({"text": record} if isinstance(record, str) else record) + "\n" for record in records)


def get_texts(index):
    """Return the texts of the latest commit, by id."""
    index.refresh()
    return {document.id: document.text for document in index}


def list_texts(index):
    index.refresh()
    return sorted(document.text for document in index)


def downgrade_catalog(index):
    """Commit a manifest of format 1, with only the catalog fields that release 0.1.0 stored."""
    catalog = {
        name: SourceState(state.path, state.files, state.skipped) for name, state in index.reader.read_catalog().items()
    }
    with mock.patch("ir_engine.store.container.FORMAT_VERSION", 1):
        commit_manifest(index.path, index.reader.manifest, catalog)
