"""The comparison page, and the matches of its document pickers."""

from dataclasses import dataclass, field
from typing import Any, Literal

from flask import Blueprint, render_template
from pydantic import Field

from ir_engine import MAX_QUERY_LENGTH, Document, Index, UsageError

from .parameters import Parameters, Text
from .site import site

compare_page = Blueprint("compare", __name__)

_CANDIDATE_COUNT = 5
_MATCH_COUNT = 8


class ComparePage(Parameters):
    q: str = ""  # The route checks its length, so that the form keeps a text that is too long.
    other: Text = Field("", description="The id or title of the first document.")
    id: Text = Field("", description="The id or title of the second document.")
    pick_other: Text = ""  # The id of a clicked match, which overrides `other`.
    pick: Text = ""  # The same for `id`.
    first: Literal["text", "document"] | None = None  # Whether `q` or `other` is compared. The form submits both.


class PickerQuery(Parameters):
    name: Literal["pick", "pick_other"]
    text: Text = ""


@dataclass(frozen=True)
class Picker:
    """The state of a document picker: its input, and either the selected document or the matches to choose from."""

    text: str
    document: Document | None = None
    matches: list[Document] = field(default_factory=list)
    has_more: bool = False

    @property
    def is_unresolved(self) -> bool:
        return bool(self.text.strip()) and self.document is None


def _find_matches(index: Index, text: str) -> Picker:
    matches = index.find_by_title(text, _MATCH_COUNT + 1)
    return Picker(text, None, matches[:_MATCH_COUNT], len(matches) > _MATCH_COUNT)


def _resolve_picker(index: Index, text: str) -> Picker:
    """Select the document with the id `text`, or else the only one with that title. A partial match is not selected."""
    for id in (text, text.strip()):
        if id and id in index:
            return Picker(id, index.get(id))
    picker = _find_matches(index, text)
    equal = [match for match in picker.matches if match.title.casefold().split() == text.casefold().split()]
    return Picker(text, equal[0]) if len(equal) == 1 else picker


def _compare_sides(index: Index, first: Document | str | None, picker: Picker) -> dict[str, Any]:
    """Compare `first` with the picker's document, or with the closest document if the picker is blank."""
    index.list_theme_labels()  # Raises the UsageError that explains why an index has no themes.
    if isinstance(first, str) and len(first) > MAX_QUERY_LENGTH:
        raise UsageError(
            f"The text has {len(first):,} characters, and the limit is {MAX_QUERY_LENGTH:,}. "
            "Shorten it, or index it and compare it as a document."
        )
    if not first or picker.is_unresolved:
        return {"second": picker.document}
    results = (
        index.search(first, _CANDIDATE_COUNT, syntax=False)
        if isinstance(first, str)
        else index.similar(first.id, _CANDIDATE_COUNT)
    )
    candidates = [hit.document for hit in results]
    if (second := picker.document or next(iter(candidates), None)) is None:
        return {}
    comparison = index.compare(first, second)
    return {
        "second": second,
        "candidates": candidates,
        "comparison": comparison,
        # A theme that neither side has would be a label without bars.
        "theme_pairs": [pair for pair in comparison.themes if max(pair.first, pair.second) > 0],
    }


@compare_page.route("/compare", methods=["GET", "POST"])
def render_comparison() -> tuple[str, int]:
    index, state = site.open_index(), ComparePage.parse_request()
    first_text = state.pick_other or state.other
    is_text = state.first == "text" if state.first else not first_text
    first_picker = Picker(first_text) if is_text else _resolve_picker(index, first_text)
    second_picker = _resolve_picker(index, state.pick or state.id)
    # A form submits each line break as CRLF.
    first = state.q.replace("\r\n", "\n").strip() if is_text else first_picker.document
    unresolved = [picker for picker in (first_picker, second_picker)[is_text:] if picker.is_unresolved]
    status = 404 if any(not picker.matches for picker in unresolved) else 200
    try:
        context = _compare_sides(index, first, second_picker)
    except UsageError as error:
        context = {"error": site.redact_paths(error)}
        status = 400 if index.has_themes else status
    page = render_template(
        "compare.html",
        state=state,
        is_text=is_text,
        first=first,
        first_picker=first_picker,
        second_picker=second_picker,
        unresolved=unresolved,
        **context,
    )
    return page, status


@compare_page.get("/compare/matches")
def render_matches() -> str:
    """The HTML fragment that compare.js shows below a picker's input."""
    query = PickerQuery.parse_request()
    return render_template("compare_matches.html", name=query.name, picker=_find_matches(site.open_index(), query.text))
