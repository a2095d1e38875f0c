"""The types of the dictionaries that `Hit.to_dict` and `Results.to_dict` return. They are the OpenAPI schemas too."""

from typing import Any, NotRequired, TypedDict

from ir_engine.search.rerank.explain import Explanation


class HitDict(TypedDict):
    """A hit with its snippet. `spans` are the highlights in `snippet`, as offsets in code points.

    `url` is None if it would be a file URI.
    """

    id: str
    score: float
    confidence: float
    title: str
    snippet: str
    spans: tuple[tuple[int, int], ...]
    file: str
    heading: str
    location: str
    url: str | None
    by_theme: bool
    linking: tuple[str, ...]
    copies: tuple[str, ...]
    fields: dict[str, Any]
    explanation: NotRequired[Explanation]


class ResultsDict(TypedDict):
    """A page of hits. Each key but `hits` is the attribute of `Results` with that name."""

    query: str
    understood: str
    mode: str
    note: str | None
    total: int
    offset: int
    has_more: bool
    hits: list[HitDict]
