"""The page on which duplicates are reviewed. The choices stay in the browser."""

from typing import Literal

from flask import Blueprint, Response, render_template
from pydantic import Field

from ir_engine import NotFoundError

from .parameters import MIN_THRESHOLD, Duplicates
from .site import site

duplicate_pages = Blueprint("duplicates", __name__)

_COMPARED_COPY_COUNT = 2  # For each group of a list. A group's own pages compare every copy.


class DuplicatesPage(Duplicates):
    k: int = Field(10, ge=1, le=50)
    show: Literal["all", "variants", "weakest", "largest"] = "all"
    group: int | None = Field(None, ge=1)


@duplicate_pages.get("/duplicates")
def render_duplicates() -> str:
    state = DuplicatesPage.parse_request()
    report = site.find_duplicates(state.threshold)
    if state.group is None:
        numbers = report.review.filters[state.show]
        total, page_numbers = len(numbers), numbers[state.offset : state.offset + state.k]
        groups = [report.review.compare_copies(number, _COMPARED_COPY_COUNT) for number in page_numbers]
    elif state.group <= len(report.groups):
        groups = [report.review.compare_copies(state.group, state.k, state.offset)]
        total = len(groups[0].group.copies)
    else:
        raise NotFoundError(f"There is no group {state.group}: this threshold gives {len(report.groups):,}.")
    return render_template(
        "duplicates.html", state=state, report=report, groups=groups, total=total, min_threshold=MIN_THRESHOLD
    )


@duplicate_pages.get("/duplicates.css")
def render_duplicates_stylesheet() -> Response:
    """The stylesheet that the saved report embeds."""
    return Response(render_template("duplicates.css"), mimetype="text/css")


@duplicate_pages.get("/duplicates.js")
def render_duplicates_script() -> Response:
    """The script that the saved report embeds."""
    return Response(render_template("duplicates.js"), mimetype="text/javascript")
