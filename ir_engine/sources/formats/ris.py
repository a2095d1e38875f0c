"""RIS and PubMed's MEDLINE format, which both have a tag at the start of each line."""

import re
from collections.abc import Iterator
from functools import partial
from itertools import chain, pairwise

from ir_engine.document.field_mapping import Record
from ir_engine.sources.formats.reference_entry import DOI_URL, Entry, Values, create_record, get_first_values
from ir_engine.sources.records import ExtractionError

# Concatenated exports have a BOM before an entry, or no line break after an ER tag.
_RIS_TAG = re.compile(
    r"(?:^|(?<=^ER  -)|(?<=^ER  - ))\ufeff?(?!ER - +\S)([A-Z][A-Z\d]) {1,2}-(?=\s|\Z|\ufeff?TY )", re.MULTILINE
)
_RIS_SINGLE_SPACE = re.compile(r"^(?!ER - +\S)([A-Z][A-Z\d]) -(?=\s|\Z)", re.MULTILINE)
# Ovid writes tags after the ER tag. They belong to its entry if a blank line, a TY tag or the end of the text follows.
_TRAILING_TAGS = re.compile(r"[^\S\n]*+\n(?:(?!TY|ER)[A-Z][A-Z\d] {1,2}-.*+\n?)++(?=[^\S\n]*+(?:\n|\Z)|\ufeff?TY )")
_BLANK_LINES = re.compile(r"(?:[^\S\n]*+\n)*+(?:[^\S\n]*+\Z)?")
_RIS_TAGS = {
    "title": ("TI", "T1", "CT", "BT"),
    "abstract": ("AB", "N2"),
    "authors": ("AU", "A1"),
    "editors": ("ED",),
    "year": ("PY", "Y1", "DA"),
    "journal": ("JF", "T2", "JO", "JA", "J2", "J1"),
    "volume": ("VL",),
    "issue": ("IS",),
    "publisher": ("PB",),
    "keywords": ("KW",),
    "doi": ("DO", "DI"),
    "pmid": ("PM",),
    "url": ("UR",),
    "citation_key": ("ID",),
}
# RIS has no standard tag for the PMID. Each database uses one that means something else in the others.
_PMID_TAGS_BY_DATABASE = {
    "scopus": ("C2",),
    "embase": ("C5",),
    "pubmed": ("AN",),
    "nlm": ("AN",),
    "ovid medline": ("AN", "ID"),
    "medline": ("AN",),
}
_COCHRANE_PMID = re.compile(r"\bPUBMED \d+")
# Rayyan appends each tag that it does not know to the preceding value.
_URL_SEPARATOR = re.compile(r";\s*(?=https?://)|  [A-Z][A-Z\d]  - .*")

_MEDLINE_TAG = re.compile(r"^(?=[A-Z\d ]{4}-)([A-Z][A-Z\d]{1,3}) *-(.*(?:\n(?![A-Z][A-Z\d ]{3}-).*)*)", re.MULTILINE)
_MEDLINE_BOUNDARY = re.compile(r"^[^\S\n]*+\n(?=\S)|^(?=\ufeff?PMID-)", re.MULTILINE)
_MEDLINE_UNIQUE_TAG = re.compile(r"^\ufeff?(PMID|OWN|TI) *-", re.MULTILINE)
_MEDLINE_TAGS = {
    "title": ("TI", "BTI", "TT"),
    "abstract": ("AB", "OAB"),
    "authors": ("FAU", "AU", "CN"),
    "editors": ("FED", "ED"),
    "year": ("DP",),
    "journal": ("JT", "TA"),
    "volume": ("VI",),
    "issue": ("IP",),
    "pages": ("PG",),
    "edition": ("EN",),
    "publisher": ("PB",),
    "pmid": ("PMID",),
}


def find_ris_entries(text: str) -> Iterator[Entry]:
    """Yield each run of tags that ends at an ER tag or, if that is missing, before the next TY tag."""

    def create_entry(start: int, end: int) -> Entry:
        return Entry(start, end, partial(_parse_ris, text[start:end]))

    start, end = None, 0
    for match in _RIS_TAG.finditer(text):
        if match.start() < end:
            continue
        if match[1] == "ER":
            if start is not None:
                end = skip_blank_lines(text, (_TRAILING_TAGS.match(text, match.end()) or match).end())
                yield create_entry(start, end)
            start = None
        elif start is None or match[1] == "TY":
            if start is not None:
                yield create_entry(start, match.start())
            start = match.start()
    if start is not None:
        yield create_entry(start, len(text))


def skip_blank_lines(text: str, offset: int) -> int:
    """Return the offset after the blank lines at `offset`, of which the first may be the remainder of a line."""
    match = _BLANK_LINES.match(text, offset)
    return match.end() if match else offset


def _parse_ris(entry_text: str) -> Record:
    import rispy

    entry_text = entry_text.removeprefix("\ufeff")
    if not entry_text.startswith("TY  -"):
        entry_text = _RIS_SINGLE_SPACE.sub(r"\1  -", entry_text)
    if not entry_text.startswith("TY"):
        raise ExtractionError("it does not start with a TY tag")
    # As list tags, repeated tags and continuation lines all keep their values.
    mapping = {tag: tag for tag in _RIS_TAG.findall(entry_text)} | {"UK": "UK"}
    entries = rispy.loads(entry_text, mapping=mapping, list_tags=list(mapping), delimiter_tags_mapping={})
    if not entries:
        raise ExtractionError("it does not end with an ER tag, so it may be truncated")
    return _create_ris_record(entries[0])


def _create_ris_record(tags: Values) -> Record:
    values = {name: get_first_values(tags, *names) for name, names in _RIS_TAGS.items()}
    values["journal"] = [" ".join(dict.fromkeys(values["journal"]))]
    values["pages"] = ["-".join(get_first_values(tags, "SP")[:1] + get_first_values(tags, "EP")[:1])]
    # TY is a string, not a list.
    if "BOOK" in tags["TY"]:  # For an article, EndNote writes the date of online publication in ET.
        values["edition"] = get_first_values(tags, "ET")
    values["url"] = [url for line in values["url"] for url in _URL_SEPARATOR.split(line)]
    values["doi"] += [value for tag in ("L3", "M3") for value in tags.get(tag, ())]
    values["doi"] += [value for tag in ("L1", "L2") for value in tags.get(tag, ()) if DOI_URL.fullmatch(value)]
    values["pmid"] += _COCHRANE_PMID.findall(" ".join(tags.get("C3", ())))
    database = " ".join(get_first_values(tags, "DB", "DP")).lower()
    pmid_tags = next((names for name, names in _PMID_TAGS_BY_DATABASE.items() if name in database), ())
    values["pmid"] += get_first_values(tags, *pmid_tags)
    values["pmid"] += [value for value in tags.get("AN", ()) if value.upper().startswith(("PMID", "PUBMED", "MEDLINE"))]
    return create_record(values, tags.get("N1", ()))


def find_medline_entries(text: str) -> Iterator[Entry]:
    """Yield each entry. A blank line ends one only if an identifying tag then repeats, so double spacing is valid."""
    boundaries = [skip_blank_lines(text, 0), *(match.end() for match in _MEDLINE_BOUNDARY.finditer(text)), len(text)]
    starts, seen_tags, is_valid = [], set[str](), False
    for start, end in pairwise(sorted(set(boundaries))):
        tags = set(_MEDLINE_UNIQUE_TAG.findall(text, start, end))
        has_tag = bool(_MEDLINE_TAG.match(text[start : start + 8].removeprefix("\ufeff")))
        if not (is_valid and has_tag) or "PMID" in tags or tags & seen_tags:
            starts.append(start)
            seen_tags = set()
        seen_tags, is_valid = seen_tags | tags, has_tag
    for start, end in pairwise(chain(starts, [len(text)])):
        if start < end:
            yield Entry(start, end, partial(_parse_medline, text[start:end]))


def _parse_medline(entry_text: str) -> Record:
    entry_text = entry_text.removeprefix("\ufeff")
    if not _MEDLINE_TAG.match(entry_text):
        raise ExtractionError("it does not start with a MEDLINE tag such as PMID")
    tags: dict[str, list[str]] = {}
    for tag, value in _MEDLINE_TAG.findall(entry_text):
        tags.setdefault(tag, []).append(value.strip())
    values = {name: get_first_values(tags, *names) for name, names in _MEDLINE_TAGS.items()}
    values["keywords"] = [*tags.get("MH", ()), *tags.get("OT", ())]
    values["doi"] = [
        "".join(value.removesuffix("[doi]").split())  # A long DOI is wrapped.
        for tag in ("AID", "LID")
        for value in tags.get(tag, ())
        if value.endswith("[doi]")
    ]
    return create_record(values)
