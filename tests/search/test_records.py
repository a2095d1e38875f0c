"""Hits and passages as data frames."""

import pandas
from file_fixtures import write_files


def test_records_are_flat_and_have_the_same_keys(build):
    records = [
        {"id": "a", "text": "red kite", "year": 2020, "score": 7, "file": "a.wav", "author": {"name": "Team A"}},
        {"id": "b", "text": "a box kite in the wind"},
    ]
    results = build(records, themes=0, phrases=False).search("kite")
    first, second = results.to_records()
    assert list(first) == list(second)
    assert (first["year"], first["field_score"], first["field_file"], second["year"]) == (2020, 7, "a.wav", None)
    assert first["author.name"] == "Team A"
    frame = pandas.DataFrame([first, second])
    assert (frame["id"].tolist(), frame["score"].tolist()) == (results.ids, results.scores)


def test_records_and_passages_of_a_file_have_its_location(build, tmp_path):
    write_files(tmp_path, {"a.md": "# Kites\n\nThe kite soars.\n"})
    index = build(tmp_path / "a.md", themes=0, phrases=False)
    (record,) = index.search("soars").to_records()
    assert (record["file"], record["heading"], record["url"]) == ("a.md", "Kites", index.search("soars")[0].url)
    assert "field_file" not in record
    assert pandas.DataFrame(index.retrieve("soars"))[["document_id", "line"]].values.tolist() == [["a.md", 1]]
    assert index.search("zebra").to_records() == []
