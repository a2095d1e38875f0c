"""How the time and memory of a keyword-only build grow when a file of each format is ten times its usual size.

Usage: python -m benchmarks.formats [SUFFIX...]

The memory is the peak of the main process. Both ratios include start-up, so linear growth gives less than 10.
"""

import json
import random
import sys
import tempfile
import zipfile
from pathlib import Path

from benchmarks.timing import format_duration, measure_process, print_table

BUILD_PROGRAM = """
from ir_engine import Index
assert not Index.build({index!r}, {source!r}, themes=0, phrases=False, replace=True).skipped
"""
RELATIONSHIPS = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"


def make_texts(count):
    rng = random.Random(0)
    return [" ".join(f"w{int(5000 * rng.random() ** 3)}" for _ in range(150)) for _ in range(count)]


def make_response(index, text):
    response = f"HTTP/1.1 200 OK\r\nContent-Type: text/html; charset=utf-8\r\n\r\n<p>{text}</p>"
    return (
        f"WARC/1.0\r\nWARC-Type: response\r\nWARC-Target-URI: https://example.org/{index}\r\n"
        f"Content-Type: application/http; msgtype=response\r\nContent-Length: {len(response)}\r\n\r\n{response}\r\n\r\n"
    )


def make_notebook(texts):
    return json.dumps({"nbformat": 4, "cells": [{"cell_type": "markdown", "source": [text]} for text in texts]})


def make_opendocument(texts):
    return {"content.xml": f"<root><body><text>{''.join(f'<p>{text}</p>' for text in texts)}</text></body></root>"}


def make_presentation(texts):
    slides = {f"slides/{index}.xml": f"<sld><sp><p><t>{text}</t></p></sp></sld>" for index, text in enumerate(texts)}
    entries = "".join(f'<sldId r:id="{name}"/>' for name in slides)
    links = "".join(f'<Relationship Id="{name}" Type="{RELATIONSHIPS}/slide" Target="{name}"/>' for name in slides)
    return {
        "ppt/presentation.xml": f'<root xmlns:r="{RELATIONSHIPS}"><sldIdLst>{entries}</sldIdLst></root>',
        "ppt/_rels/presentation.xml.rels": f"<Relationships>{links}</Relationships>",
    } | {f"ppt/{name}": slide for name, slide in slides.items()}


def make_book(texts):
    chapters = {f"{index}.xhtml": f"<h1>Part {index}</h1><p>{text}</p>" for index, text in enumerate(texts)}
    items = "".join(f'<item id="{name}" href="{name}"/>' for name in chapters)
    spine = "".join(f'<itemref idref="{name}"/>' for name in chapters)
    return chapters | {
        "META-INF/container.xml": '<container><rootfile full-path="book.opf"/></container>',
        "book.opf": f"<package><manifest>{items}</manifest><spine>{spine}</spine></package>",
    }


def join_entries(make_entry):
    return lambda texts: "".join(make_entry(index, text) for index, text in enumerate(texts, 1))


# For each suffix, the usual number of 150-word texts, and a function that returns the content or the zip members.
GENERATORS = {
    ".ris": (2000, join_entries("TY  - JOUR\nTI  - Study {}\nAB  - {}\nER  - \n\n".format)),
    ".bib": (2000, join_entries("@article{{key{0},\n title = {{Study {0}}},\n abstract = {{{1}}}\n}}\n".format)),
    ".nbib": (2000, join_entries("PMID- {0}\nTI  - Study {0}\nAB  - {1}\n\n".format)),
    ".mbox": (1000, join_entries("From a@example.org Tue Jan  5 08:00:00 2021\nSubject: Note {}\n\n{}\n\n".format)),
    ".warc": (1000, join_entries(make_response)),
    ".ipynb": (500, make_notebook),
    ".odt": (1000, make_opendocument),
    ".pptx": (200, make_presentation),
    ".epub": (1000, make_book),
}


def measure_build(directory, suffix, text_count):
    path, content = directory / f"input{suffix}", GENERATORS[suffix][1](make_texts(text_count))
    if isinstance(content, str):
        path.write_bytes(content.encode())
    else:
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            for name, member in content.items():
                archive.writestr(name, member)
    return measure_process(BUILD_PROGRAM.format(index=str(directory / "index"), source=str(path)))


def measure_format(directory, suffix):
    count = GENERATORS[suffix][0]
    (small_time, small_peak), (time, peak) = (measure_build(directory, suffix, count * factor) for factor in (1, 10))
    growth = f"{format_duration(time)} ({time / small_time:.1f}x)", f"{peak >> 20} MB ({peak / small_peak:.1f}x)"
    return [suffix, f"{count * 10:,}", *growth]


def main():
    with tempfile.TemporaryDirectory() as scratch:
        measure_build(Path(scratch), ".ris", 10)  # Compiles the kernels.
        rows = (measure_format(Path(scratch), suffix) for suffix in sys.argv[1:] or GENERATORS)
        print_table(["Format", "Texts", "Time", "Peak memory"], rows)


if __name__ == "__main__":
    main()
