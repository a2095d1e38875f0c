"""An index of each released format, kept as it was written, must open whole. Never rebuild these."""

import json
import shutil
from pathlib import Path

import pytest

from ir_engine import Index

# Format 1 stores no field mapping. Each index here has its documents, as release 0.1.0 returned them, beside it.
FORMAT1_RECORDS = Path(__file__).parents[1].joinpath("format1_records")


@pytest.mark.parametrize(
    "stored", sorted(Path(__file__).parents[1].joinpath("formats").iterdir()), ids=lambda path: path.name
)
def test_an_old_index_opens_whole(stored, tmp_path):
    index = Index.open(shutil.copytree(stored, tmp_path / "index"))
    index.check()
    assert len(index) == 30
    assert "p3" not in index
    document = index.get("p0")
    assert (document.title, document.extras) == ("Heat shield 0", {"year": 2000, "shelf": "space"})
    assert index.search("crème", mode="keyword").ids == ["late"]
    assert sorted(index.search('"heat shield" year:<2005 shelf:space').ids) == ["p0", "p2", "p4"]
    assert {hit.fields["shelf"] for hit in index.search("garlic", 5, "theme")} == {"kitchen"}
    assert "olive oil" in [phrase.text for phrase in index.phrases()]
    assert [(group.kept, len(group.copies)) for group in index.duplicates().groups] == [("p28", 1)]
    index.add([{"id": "new", "text": "wombat"}])
    index.refit()
    assert index.search("wombat").ids == ["new"]


@pytest.mark.parametrize("name", ["recognized", "chosen"])
def test_format_1_documents_keep_their_title_text_and_fields(name, tmp_path):
    expected = list(map(json.loads, (FORMAT1_RECORDS / f"{name}.jsonl").read_text().splitlines()))
    index = Index.open(shutil.copytree(FORMAT1_RECORDS / name, tmp_path / "index"))
    assert [document.to_dict() for document in index] == expected
    index.delete(expected.pop()["id"])
    index.refit()  # Rewrites the segment from its stored records.
    assert [document.to_dict() for document in index] == expected
